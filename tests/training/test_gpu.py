import math

import pytest
import tiny
import torch

import oatlab
from oatlab import tuning
from oatlab.training import devices

cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")


@pytest.mark.parametrize(
    ("capability", "dtype"), [((7, 5), torch.float16), ((8, 0), torch.bfloat16)]
)
def test_a_t4_gets_fp16_and_newer_cards_bf16(monkeypatch, capability, dtype):
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: capability)
    assert devices.choose_precision("auto", torch.device("cuda")) == dtype
    assert devices.choose_precision("auto", torch.device("cpu")) is None


@pytest.mark.parametrize(("has", "chosen"), [((1, 1), "cuda"), ((0, 1), "mps"), ((0, 0), "cpu")])
def test_the_device_is_cuda_then_mps_then_the_cpu(monkeypatch, has, chosen):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: has[0])
    monkeypatch.setattr(torch.cuda, "device_count", lambda: has[0])
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: has[1])
    assert devices.choose_device().type == chosen


@pytest.mark.parametrize(
    "settings", [{"method": "trades"}, {"mixing": "cutmix"}, {"mixing": "mixup"}]
)
def test_a_step_reads_no_value_back_from_its_device(monkeypatch, settings):
    """The meta device holds no values, so any read, or any tensor left on the CPU, is an error."""
    monkeypatch.setattr(devices, "choose_device", lambda *_: torch.device("meta"))
    run = tiny.run(**settings)
    run.step(), run.step()
    assert run.steps_done == 2
    assert next(run.model.parameters()).grad.is_meta


@cuda
@pytest.mark.parametrize("precision", ["fp32", "fp16", "bf16"])
@pytest.mark.parametrize("method", ["standard", "pgd", "trades"])
def test_it_learns_and_resumes_in_each_precision(tmp_path, method, precision):
    settings = {"device": "cuda", "method": method, "precision": precision, "steps": 200}
    tiny.run(False, out=tmp_path, batch_size=16, **settings).train(until=100, progress=False)
    run = tiny.run(False, out=tmp_path, batch_size=16, **settings).train(progress=False)
    assert all(map(math.isfinite, run.history["loss"]))
    assert oatlab.evaluate(run.model, run.target.test).accuracy["clean"] > 0.6


@cuda
@pytest.mark.parametrize("precision", ["fp16", "bf16"])
@pytest.mark.parametrize("is_resident", [True, False])
def test_a_step_never_waits_for_the_gpu(monkeypatch, precision, is_resident):
    if not is_resident:
        monkeypatch.setattr(torch.cuda, "mem_get_info", lambda _: (0, 0))
    run = tiny.run(device="cuda", precision=precision)
    run.step()
    torch.cuda.set_sync_debug_mode("error")
    try:
        run.step()
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert run._sampler.streams["ood"].images.is_cuda == is_resident


@cuda
def test_the_tuned_path_matches_the_plain_one():
    def weights():
        run = tiny.run(device="cuda", precision="fp32", model=tiny.network().double())
        return run.train(progress=False).model.state_dict()

    with tuning.plain():
        plain = weights()
    torch.testing.assert_close(weights(), plain, rtol=1e-6, atol=1e-8)


@cuda
def test_data_arrive_whole_through_pinned_memory():
    images = tiny.images(64).images
    assert torch.equal(devices.send(images, torch.device("cuda")).cpu(), images)


@cuda
def test_pgd_takes_images_from_the_cpu_to_the_model_and_back():
    images = tiny.images(8)
    x, model = images.images / 255, tiny.network().cuda()
    found = oatlab.attacks.pgd(model, x, images.labels, eps=0.03, steps=2, step_size=0.02)
    assert 0 < (found - x).abs().max() < 0.031
