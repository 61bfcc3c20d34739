"""A simulated GPU, which computes on the CPU and refuses what CUDA or Apple's MPS refuses.

It refuses mixed devices, `.numpy()`, float64 and a CPU generator. It says nothing of speed or of
mixed precision. `install()` cannot be undone, so call it in a process of its own, before torch
computes a gradient.
"""

import collections
import functools
import sys

import torch
from torch.utils import backend_registration

NAME = "simulated"
aten = torch.ops.aten
calls = collections.Counter()  # how often each operator has run on the device

# Operators that make a tensor from none. The other such operators are built on these.
FACTORIES = (
    "empty.memory_format empty_strided arange arange.start arange.start_step eye eye.m linspace"
    " logspace randperm randperm.generator"
)
COPIES = (aten.copy_, aten._to_copy)
INDEXING = (aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_)


class DeviceTensor(torch.Tensor):
    """A tensor on the simulated device. Its values are in the CPU tensor `host`."""

    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, host):
        if host.dtype == torch.float64:
            raise TypeError("Cannot put a float64 tensor on the device: MPS has no float64.")
        with torch.inference_mode(host.is_inference()):
            tensor = torch.Tensor._make_wrapper_subclass(
                cls,
                host.shape,
                host.stride(),
                host.storage_offset(),
                dtype=host.dtype,
                device=torch.device(NAME, 0),
            )
        tensor.host = host
        return tensor

    @classmethod
    def __torch_dispatch__(cls, operator, types, args=(), kwargs=None):
        return compute(operator, *args, **(kwargs or {}))

    def numpy(self, *, force=False):
        if not force:
            raise TypeError("Cannot convert a tensor on the device to NumPy. Use .cpu() first.")
        return self.host.numpy(force=True).copy()

    # torch gives a subclass none of what follows, which a GPU's tensors have.

    @property
    def data(self):
        return torch.Tensor.data.__get__(self)

    @data.setter
    def data(self, other):
        torch.Tensor.data.__set__(self, other)
        self.host = other.host

    def tolist(self):
        return self.host.tolist()

    def __repr__(self):
        return f"{self.host!r} on {self.device}"

    def __format__(self, specification):
        return format(self.host.detach(), specification)

    def __reduce_ex__(self, protocol):
        return self.host.detach().__reduce_ex__(protocol)


def compute(operator, /, *args, **kwargs):
    """Run an operator on the CPU tensors behind its arguments, unless a GPU would refuse it."""
    kind, given = operator.overloadpacket, {}
    calls[kind.__name__] += 1

    def to_host(value):
        if isinstance(value, DeviceTensor):
            given[id(value.host)] = value
            return value.host
        if isinstance(value, torch.Tensor):
            is_index = kind in INDEXING and value is not args[0] and not value.is_floating_point()
            if not (value.ndim == 0 or is_index or kind in COPIES):
                raise RuntimeError(f"Expected all tensors to be on the same device in {operator}.")
            given[id(value)] = value
        if isinstance(value, torch.Generator):
            raise RuntimeError(f"Expected a generator on the device in {operator}, not the CPU's.")
        return torch.device("cpu") if isinstance(value, torch.device) else value

    def to_device(value):
        if not isinstance(value, torch.Tensor):
            return value
        if id(value) not in given:
            return DeviceTensor(value) if stays else value
        tensor = given[id(value)]  # The operator worked in place, and may have changed the shape.
        if (tensor.shape, tensor.stride()) != (value.shape, value.stride()):
            tensor.data = DeviceTensor(value)
        return tensor

    stays = kwargs.get("device") is None or kwargs["device"].type == NAME
    options = {name: each(to_host, value) for name, value in kwargs.items()}
    return each(to_device, operator(*each(to_host, args), **options))


def each(function, value):
    """Map over nested lists and tuples, several times faster than torch's `tree_map`."""
    if isinstance(value, list | tuple):
        return type(value)([each(function, item) for item in value])
    return function(value)


def copy_from(source, destination, non_blocking=False):
    """`torch.tensor(..., device=)` copies by this operator, and bypasses the subclass."""
    destination.host.copy_(getattr(source, "host", source))
    return destination


class Backend(backend_registration._DummyBackendModule):
    """What `torch.cuda` is to CUDA. The device draws its random numbers from the CPU's stream."""

    def get_amp_supported_dtype(self):
        return [torch.float16, torch.bfloat16]

    def get_rng_state(self, device=None):
        return torch.get_rng_state()

    def set_rng_state(self, state, device=None):
        torch.set_rng_state(state)


def layers_run():
    """How many convolutions and linear layers have run on the device."""
    return calls["convolution"] + calls["addmm"]


@functools.cache
def install():
    """Register the device with torch, and make it the one that the kit takes for "auto"."""
    backend_registration._setup_privateuseone_for_python_backend(NAME, Backend())
    install.library = library = torch.library.Library("aten", "IMPL")  # It must stay alive.
    for factory in FACTORIES.split():
        name, _, overload = factory.partition(".")
        operator = getattr(getattr(aten, name), overload or "default")
        library.impl(factory, functools.partial(compute, operator), "PrivateUse1")
    library.impl("_copy_from", copy_from, "PrivateUse1")
    # `torch.load(map_location=device)` leaves tensors on the CPU, which `load_state_dict` accepts.
    torch.serialization.register_package(
        0, lambda _: None, lambda storage, place: storage if place.startswith(NAME) else None
    )

    from oatlab.training import devices

    device, choose_real = torch.device(NAME, 0), devices.choose_device

    def choose_device(name="auto", *args, **kwargs):
        is_simulated = name == "auto" or str(name).startswith(NAME)
        return device if is_simulated else choose_real(name, *args, **kwargs)

    for name, module in list(sys.modules.items()):
        if name.startswith("oatlab") and vars(module).get("choose_device") is choose_real:
            module.choose_device = choose_device
    return device
