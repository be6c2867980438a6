"""From videos to answers: what `rtw fit`, `rtw classify` and `rtw explain` do, in Python."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np

from rtw_tasks.api.answering.answers import Answer, answers_for, note_on_length
from rtw_tasks.api.classifier import Classifier
from rtw_tasks.api.models.choice import choose_encoders
from rtw_tasks.api.models.description import Description, Reference
from rtw_tasks.api.models.model import Model
from rtw_tasks.api.models.model_file import read_model, write_model
from rtw_tasks.api.videos import KnownClips, Video, as_list, name_of, source_of
from rtw_tasks.arrays import Array
from rtw_tasks.clips import Clip
from rtw_tasks.compute import Compute, resolve
from rtw_tasks.datasets.loading import load_dataset, to_dataset
from rtw_tasks.datasets.rows import Row, to_manifest
from rtw_tasks.encoders.base import Encoder
from rtw_tasks.encoders.choice import streams_of
from rtw_tasks.encoders.extractor import Encoded, Extractor, Outcome, Source
from rtw_tasks.errors import BadVideoError, RTWError
from rtw_tasks.groups import as_texts, related_groups
from rtw_tasks.pipeline.progress import Progress
from rtw_tasks.pipeline.run import recorded_here
from rtw_tasks.recordings import Detection
from rtw_tasks.settings.loading import load_settings, own_values
from rtw_tasks.store.store import Store
from rtw_tasks.streams import Features
from rtw_tasks.video.reader import warn_of_notes

if TYPE_CHECKING:
    from rtw_tasks.api.answering.explanation import Explanation
    from rtw_tasks.api.answering.testing import Answered

CLIPS_AT_ONCE = 64


class VideoClassifier:
    """`config` and `overrides` are as `--config` and `--set`. Features are kept in `store`, or your cache folder."""

    def __init__(
        self, config: str | Path = "default", overrides: Sequence[str] = (), store: str | Path | None = None
    ) -> None:
        self.settings, self._store = load_settings(config, overrides), store
        self._given_settings = list(own_values(config, overrides))
        self._model: Model | None = None
        self._model_encoders: list[Encoder] = []
        self._loaded_encoders: list[Encoder] = []
        """A loaded model's, with its own weights. They also serve a new fit."""
        self._extractor: Extractor | None = None

    def fit(
        self,
        data: str | Path | Sequence[Video],
        labels: Sequence[object] | None = None,
        groups: Sequence[object] | None = None,
        *,
        learning_curve: bool = False,
    ) -> Self:
        """On DATA as the command line takes it, or on videos with a label and perhaps a group for each.

        With `learning_curve`, it also cross-validates on fewer clips, which shows whether more would help.
        """
        if self.settings.finetune.protocol != "frozen":
            raise RTWError("`rtw fit` tunes no backbone; give one that `rtw evaluate` tuned as backbone.checkpoint")
        self.close()
        if isinstance(data, str | Path):
            dataset = load_dataset(str(data), self.settings)
        else:
            if labels is None or not len(data) == len(labels) == len(labels if groups is None else groups):
                raise RTWError("give one label, and one group if any, for each video")
            label_texts, group_texts = as_texts(labels), as_texts([None] * len(data) if groups is None else groups)
            if not all(label_texts):
                raise RTWError(f"video {label_texts.index('')} has no label")
            if any(isinstance(video, np.ndarray) for video in data):
                return self._fit_in_memory(list(data), label_texts, group_texts, learning_curve)
            rows = (Row(f"video {n}", str(video), label_texts[n], "", group_texts[n]) for n, video in enumerate(data))
            dataset = to_dataset("videos", to_manifest("videos", str(Path.cwd()), rows), self.settings)
        encoders = self._encoders_to_fit([entry.clip for entry in dataset.entries])
        from rtw_tasks.api.fitting import fit_dataset  # It loads scikit-learn, which classifying does without.

        return self._adopt(fit_dataset(dataset, self.settings, encoders, self._store, learning_curve))

    def _fit_in_memory(self, videos: list[Video], labels: list[str], groups: list[str], with_curve: bool) -> Self:
        from rtw_tasks.api.fitting import fit_features

        encoders = [encoder.with_weights() for encoder in self._encoders_to_fit([])]
        self._start(encoders)
        clips = self._encode_all(videos)
        contents, references = [next(iter(clip.contents.values())) for clip in clips], []
        for position, (video, label, content) in enumerate(zip(videos, labels, contents, strict=True)):
            source = source_of(video)
            location = source.location if isinstance(source, Clip) else None
            references.append(Reference(id=name_of(video, position), label=label, location=location, content=content))
        features = _as_features(clips, [reference.id for reference in references])
        numbers = related_groups(groups, contents)
        return self._adopt(fit_features(features, references, numbers, self.settings, encoders, with_curve=with_curve))

    def _adopt(self, model: Model) -> Self:
        self._model, self._model_encoders = model, model.encoders(model.settings())
        return self

    def save(self, path: str | Path) -> None:
        write_model(self._fitted, path)

    @classmethod
    def load(cls, path: str | Path, overrides: Sequence[str] = (), store: str | Path | None = None) -> Self:
        """The preprocessing is the model's own. Overrides may set the device, the precision or where weights are."""
        loaded = cls(store=store)
        loaded._model = read_model(path)
        loaded.settings = loaded._model.settings(overrides)
        loaded._model_encoders = loaded._loaded_encoders = loaded._model.encoders(loaded.settings)
        return loaded

    @property
    def description(self) -> Description:
        """Its `classes`, `references`, `settings` and cross-`validation`."""
        return self._fitted.description

    def features(self, videos: Iterable[Video], stream: str | None = None) -> list[Array]:
        """(N, d) for each video, as `RTWClassifier` takes them; by default of the first stream. This needs no fit."""
        encoders = self._current_encoders()
        owners = {own.name: encoder.section for encoder in encoders for own in encoder.streams()}
        stream = stream or streams_of(encoders)[0].name
        if stream not in list(owners):  # Several names in a list could not be looked up in the dict.
            raise RTWError(f"give the name of one stream: the encoders make {', '.join(owners)}, and not {stream!r}")
        return [clip.streams[stream].values for clip in self._encode_all(as_list(videos), [owners[stream]])]

    def classify(self, videos: Iterable[Video]) -> list[Answer]:
        """An answer for each video. That of a missing or unreadable one has only its `error`."""
        videos, known = as_list(videos), KnownClips(self.description)
        classifier = self._classifier()
        answers = [Answer(name_of(video, position)) for position, video in enumerate(videos)]
        outcomes = enumerate(self._encode(videos))
        while block := list(islice(outcomes, CLIPS_AT_ONCE)):
            readable = {}
            for position, outcome in block:
                try:
                    readable[position] = self._fitting_the_model(outcome)
                except (RTWError, FileNotFoundError) as error:
                    answers[position].error = str(error)
            if readable:
                queries = _as_features(readable.values(), [known.id_of(videos[position]) for position in readable])
                names = [answers[position].video for position in readable]
                for position, answer in zip(
                    readable, answers_for(names, queries, classifier, self.description), strict=True
                ):
                    answer.note = self._note_on(videos[position], readable[position])
                    answers[position] = answer
        return answers

    def test(self, data: str | Path) -> "Answered":
        """The answers for labelled DATA, or for its test split if it has one, and their accuracy.

        Clips that the model was fitted on are not counted. Features are kept in the store.
        """
        from rtw_tasks.api.answering.testing import answer_and_count, clips_to_test

        model, dataset = self._fitted, clips_to_test(str(data), self.settings)
        self.close()  # The run's worker loads its own networks.
        with recorded_here("classify", self.settings, dataset, Store.create_or_cached(self._store)) as run:
            return answer_and_count(run, model, self._current_encoders(), str(data))

    def detect(self, videos: Iterable[str | Path]) -> list[Detection]:
        """The events in each recording, also in those of a folder. The store keeps the features for later models."""
        from rtw_tasks.api.answering.given_recordings import recordings_of
        from rtw_tasks.api.answering.prediction import detect_in_process

        (files, errors), model = recordings_of(as_list(videos)), self._fitted
        self.close()
        store = Store.create_or_cached(self._store)
        detections = detect_in_process(model, self.settings, self._current_encoders(), store, files)
        for file, detection in zip(files, detections, strict=True):
            detection.error = errors.get(file.location, detection.error)
        return detections

    def explain(self, video: Video) -> "Explanation":
        from rtw_tasks.api.answering.explanation import ShownClip, explain

        classifier, (clip,) = self._classifier(), self._encode_all([video])
        query = _as_features([self._fitting_the_model(clip)], [KnownClips(self.description).id_of(video)])
        times = clip.streams[classifier.method.inputs[0].name].times
        shown = ShownClip(name_of(video, 0), source_of(video), times)
        explanation = explain(shown, query, classifier, self.description, self.settings.video)
        explanation.answer.note = self._note_on(video, clip)
        return explanation

    def close(self) -> None:
        """Let go of the networks and the decoding processes."""
        if self._extractor:
            self._extractor.close()
        self._extractor = None

    @property
    def _fitted(self) -> Model:
        if self._model is None:
            raise RTWError("fit or load the classifier first")
        return self._model

    @property
    def _compute(self) -> Compute:
        return resolve(self.settings.device, self.settings.precision)

    def _classifier(self) -> Classifier:
        return self._fitted.restore_classifier(self._compute)

    def _encoders_for(self, clips: Sequence[Clip]) -> list[Encoder]:
        weights = {encoder.section: encoder.weights for encoder in self._loaded_encoders}
        encoders = self.settings.encoders_for(clips)
        return [e.with_weights(weights[e.section]) if weights.get(e.section) else e for e in encoders]

    def _encoders_to_fit(self, clips: Sequence[Clip]) -> list[Encoder]:
        encoders, notes = choose_encoders(self.settings, self._encoders_for(clips), self._given_settings)
        for note in notes:
            Progress().say(note)
        return encoders

    def _current_encoders(self) -> list[Encoder]:
        return self._model_encoders or self._encoders_for([])

    def _start(self, encoders: list[Encoder]) -> Extractor:
        compute, ready = self._compute, [encoder.with_weights() for encoder in encoders]
        self._extractor = Extractor(ready, self.settings.video, compute, compute.local_cores(), forgiving=True)
        return self._extractor

    def _encode(self, videos: list[Video], encoder_names: Sequence[str] = ()) -> Iterator[Outcome]:
        sources: list[Source | Exception] = []
        for video in videos:
            try:
                sources.append(self._source_of(video))
            except (RTWError, FileNotFoundError) as error:
                sources.append(error)
        extractor = self._extractor or self._start(self._current_encoders())
        outcomes = _each_once(extractor, [s for s in sources if not isinstance(s, Exception)], encoder_names)
        for position, (video, source) in enumerate(zip(videos, sources, strict=True)):
            outcome = source if isinstance(source, Exception) else next(outcomes)
            if isinstance(outcome, Encoded):
                warn_of_notes(name_of(video, position), outcome.notes)
            yield outcome

    def _source_of(self, video: Video) -> Source:
        source = source_of(video)
        if self._model and isinstance(source, Clip) and (reason := self._model.not_a_video(source.location)):
            raise BadVideoError(reason)
        return source

    def _encode_all(self, videos: list[Video], encoder_names: Sequence[str] = ()) -> list[Encoded]:
        """The first video that cannot be read raises."""
        clips = []
        for position, outcome in enumerate(self._encode(videos, encoder_names)):
            if isinstance(outcome, BadVideoError):
                raise BadVideoError(f"{name_of(videos[position], position)}: {outcome}")
            if isinstance(outcome, Exception):
                raise outcome
            clips.append(outcome)
        return clips

    def _note_on(self, video: Video, encoded: Encoded) -> str | None:
        is_whole = not (isinstance(video, Clip) and video.has_range)
        return note_on_length(encoded.duration if is_whole else None, self.description)

    def _fitting_the_model(self, outcome: Outcome) -> Encoded:
        if isinstance(outcome, Exception):
            raise outcome
        if misfit := self._fitted.misfit({name: steps.values.shape for name, steps in outcome.streams.items()}):
            raise BadVideoError(misfit)
        return outcome


def _each_once(extractor: Extractor, sources: list[Source], encoder_names: Sequence[str]) -> Iterator[Outcome]:
    """An outcome for each source. A clip that is given again is not encoded again."""
    keys = [source if isinstance(source, Clip) else id(source) for source in sources]
    outcomes = extractor.extract(list(dict(zip(keys, sources, strict=True)).values()), encoder_names)
    uses_left, kept = Counter(keys), {}
    for key in keys:
        if key not in kept:
            kept[key] = next(outcomes)
        uses_left[key] -= 1
        yield kept[key] if uses_left[key] else kept.pop(key)


def _as_features(clips: Iterable[Encoded], ids: list[str]) -> Features:
    clips = list(clips)
    return Features({stream: [clip.streams[stream].values for clip in clips] for stream in clips[0].streams}, ids)
