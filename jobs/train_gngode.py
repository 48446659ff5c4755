"""Train GNG-ODE on the Ray cluster. Takes the options of `recsys train gng-ode`."""

from recsys.cli import train_job

if __name__ == "__main__":
    train_job("gng-ode")
