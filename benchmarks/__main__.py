import argparse
from importlib import import_module

PARTS = {
    "kernels": "scoring and building, against the bare product, NumPy, SciPy and a DTW library",
    "backbone": "the backbone on ready frames, against plain timm",
    "decoding": "spread frames, ranges and small clips, against decord and torchcodec (needs ffmpeg)",
    "extraction": "files to Parquet, against a timm loop and Ray Data; phone clips",
    "commands": "each command on a few clips and on 10,000 files of features, and the estimator",
    "real_time": "`detect` with each preset, against the length of the recording (downloads 1.5 GB)",
    "many_clips": "`fit` and `classify` on 500 clips, and beside other busy processes",
    "video_model": "V-JEPA 2 against transformers, and each preset's cost (downloads 1.5 GB)",
    "tuning": "fine-tuning's wait for data, with a stand-in step",
    "families": "one random model of every timm family (not run by default)",
    "long_recordings": "the detector on 10 and 100 hours of generated features (not run by default)",
    "rehearsal": "the flow on generated features of SSv2's size (needs 15 GB of disk; not run by default)",
}


def main():
    about = "\n".join(f"{name:17}{summary}" for name, summary in PARTS.items())
    parser = argparse.ArgumentParser(
        "python -m benchmarks", epilog=about, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument(
        "parts", nargs="*", default=[name for name, summary in PARTS.items() if "not run by default" not in summary]
    )
    print("| What | Measured | Against |\n|---|---|---|")
    for part in parser.parse_args().parts:
        for row in import_module(f"benchmarks.{part}").measure():
            print("|", " | ".join(row), "|", flush=True)


if __name__ == "__main__":
    main()
