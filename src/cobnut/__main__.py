"""`python -m cobnut`, for where the command is not on the path."""

from cobnut.cli.main import app

if __name__ == "__main__":
    app(prog_name="cobnut")
