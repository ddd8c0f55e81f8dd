import pytest

from fwerbayes.devices import selection


@pytest.fixture
def pretend(monkeypatch):
    """Makes `device="cuda"` and `"auto"` choose a pretend GPU, and returns it."""
    pytest.importorskip("array_api_strict")
    from tests.gpu.pretend import PretendGpu

    device = PretendGpu()
    monkeypatch.setattr(selection, "open_gpu", lambda: device)
    return device


@pytest.fixture(params=["pretend", "card"])
def gpu(request):
    """Runs a test with the pretend GPU, and with a real card where there is one."""
    if request.param == "pretend":
        return request.getfixturevalue("pretend")
    try:
        return selection.open_gpu()
    except Exception as error:
        pytest.skip(f"no usable GPU: {error}")
