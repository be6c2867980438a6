"""rtw extract"""

from rtw_flows.launch import launch


def main(data: str, store: str, config: str, overrides: list[str]) -> None:
    print(f"Features: {launch('extract', data, store, config, overrides)}")
