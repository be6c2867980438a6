from rtw_tasks import files
from rtw_tasks.store import cache


def read_cached(location, version, cache_gb):
    with cache.local_copy(location, version, cache_gb) as nearest:
        return files.read_bytes(nearest)
