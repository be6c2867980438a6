"""rtw explain"""

from rtw_tasks import files
from rtw_tasks.api.output.targets import prepare_output
from rtw_tasks.api.video_classifier import VideoClassifier
from rtw_tasks.video.reader import clip_location


def main(model: str, video: str, out: str, overrides: list[str]) -> None:
    classifier = VideoClassifier.load(model, overrides)
    references = (reference.location for reference in classifier.description.references if reference.location)
    prepare_output("--out", out, (".png",), [files.absolute(model), clip_location(video), *references])
    explanation = classifier.explain(video)
    explanation.save(out)
    print(f"{explanation.answer.verdict}: {out}")
    print(explanation.about_reference)
    if explanation.answer.note:
        print(explanation.answer.note)
