"""Which clips train and which test, and the nested fractions of the training clips."""

from collections import Counter, defaultdict
from collections.abc import Iterable

from rtw_tasks.datasets.manifest import Dataset, Video, by_class
from rtw_tasks.hashing import hash_int
from rtw_tasks.settings.schema import DataSettings

HOLDOUT = "holdout"
TEST_SHARE = 0.3


def in_hash_order(videos: Iterable[Video], seed: int | str) -> list[Video]:
    return sorted(videos, key=lambda video: hash_int(seed, video.id))


def fraction_size(count: int, fraction: float) -> int:
    """A fraction is this long a prefix of a class in hash order."""
    return max(1, round(count * fraction))


def training_videos(dataset: Dataset, seed: int, fraction: float) -> list[list[Video]]:
    """For each class, the fraction's videos in their order, readable or not."""
    members = by_class(dataset.train)
    ordered = (in_hash_order(members[name], seed) for name in dataset.classes)
    return [videos[: fraction_size(len(videos), fraction)] for videos in ordered]


def first_of_each_class(videos: Iterable[Video], most: int | None, seed: int | str) -> list[Video]:
    if most is None:
        return list(videos)
    return [video for members in by_class(videos).values() for video in in_hash_order(members, seed)[:most]]


def divide(videos: list[Video], settings: DataSettings) -> tuple[list[Video], list[Video], str]:
    """Training clips, test clips, and the name of the split that the latter came from."""
    sides = defaultdict(list)
    for video in videos:
        sides[video.split or ("train" if video.label else "unlabelled")].append(video)
    given = [split for split in ("test", "validation") if sides[split]]
    if not given:
        train, test = holdout(sides["train"], settings.split_seed)
        return train, test + sides["unlabelled"], HOLDOUT
    labelled = [split for split in given if any(video.label for video in sides[split])]
    split = settings.test_split if settings.test_split in given else (labelled or given)[0]
    extra = sides["validation"] if split == "test" and settings.train_on_validation else []
    return sides["train"] + [video for video in extra if video.label], sides[split], split


def holdout(videos: list[Video], seed: int) -> tuple[list[Video], list[Video]]:
    """A stratified split. Groups join the test side in hash order, while that brings classes nearer their share."""
    groups = defaultdict(list)
    for video in videos:
        groups["group " + video.group if video.group else "video " + video.id].append(video)
    sizes = Counter(video.label for video in videos)
    taken: Counter[str | None] = Counter()
    train: list[Video] = []
    test: list[Video] = []
    for name in sorted(groups, key=lambda name: hash_int("split", seed, name)):
        counts = Counter(video.label for video in groups[name])
        wanted = {label: TEST_SHARE * sizes[label] - taken[label] for label in counts}
        nearer = sum(abs(wanted[label] - count) - abs(wanted[label]) for label, count in counts.items()) < 0
        keeps_one = all(taken[label] + count < sizes[label] for label, count in counts.items())
        if nearer and keeps_one:
            taken += counts
            test += groups[name]
        else:
            train += groups[name]
    return train, test
