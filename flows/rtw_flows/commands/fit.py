"""rtw fit"""

from rtw_tasks.api.models.model_file import check_target
from rtw_tasks.api.output.summary import print_summary
from rtw_tasks.api.output.targets import prepare_output
from rtw_tasks.api.video_classifier import VideoClassifier
from rtw_tasks.errors import RTWError
from rtw_tasks.store.store import check_writable


def main(data: str, out: str, report: str | None, store: str | None, config: str, overrides: list[str]) -> None:
    classifier = VideoClassifier(config, overrides, store)
    location = check_target(out)
    check_writable(location)
    page = None if report is None else prepare_output("--report", report, (".html",))
    if page == location:
        raise RTWError("--out and --report name the same file")
    classifier.fit(data, learning_curve=page is not None).save(location)
    print_summary(classifier.description)
    print(f"\nModel: {location}")
    if page:
        from rtw_tasks.api.output.pages import write_fit_page

        write_fit_page(classifier.description, location.rpartition("/")[2], classifier.settings.video, page)
        print(f"Report: {page}")
