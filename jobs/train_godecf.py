"""Train GODE-CF on the Ray cluster. Takes the options of `recsys train gode-cf`."""

from recsys.cli import train_job

if __name__ == "__main__":
    train_job("gode-cf")
