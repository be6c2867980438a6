import pytest

from tests.support.commands import predictions


@pytest.fixture(scope="session")
def servers():
    """The embedded Prefect and Ray, started once for all the tests that call the flow in this process."""
    from rtw_flows.embedded import prefect_server
    from rtw_tasks.cluster.session import ray_session

    with prefect_server(), ray_session():
        yield


@pytest.fixture(scope="session")
def every_method(tiny):
    return [*tiny, "methods=rtw,rtw_plus,vivit,dtw,mean_pool"]


@pytest.fixture(scope="session")
def evaluate(servers, every_method):
    from rtw_flows.flow import evaluate

    return lambda data, store, *overrides: evaluate(str(data), str(store), "default", [*every_method, *overrides])


@pytest.fixture(scope="session")
def undisturbed(evaluate, pristine, tmp_path_factory):
    """The predictions that every other way of running must give."""
    store = tmp_path_factory.mktemp("undisturbed")
    evaluate(pristine, store)
    return predictions(store)
