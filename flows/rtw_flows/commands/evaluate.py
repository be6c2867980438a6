"""rtw evaluate"""

from rtw_flows.launch import launch


def main(data: str, store: str, config: str, overrides: list[str]) -> None:
    launch("evaluate", data, store, config, overrides)
