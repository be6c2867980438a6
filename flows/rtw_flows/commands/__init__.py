"""One module for each `rtw` command, whose `main` takes its arguments."""
