"""A transformer with random weights and a cache of keys and values for each slot."""

import torch
from torch.nn import functional

SLOTS, CONTEXT_TOKENS, VOCABULARY = 4, 8192, 32_000
_HEAD = 128
# Few and wide, so that a step waits for the device and not for Python to launch its kernels.
_LAYERS, _WIDEST, _WIDTH_STEP = 12, 8192, 512
# The rest is for activations and CUDA's own workspaces.
_MEMORY_SHARE = 0.6


class Transformer:
    """`prefill` and `decode` return Python numbers, so each returns only once the device has done the work."""

    def __init__(self, device: str, dtype: torch.dtype, width: int, layers: int) -> None:
        def drawn(rows: int, columns: int) -> torch.Tensor:
            # At this scale no value overflows or dies out. A device that multiplies zeros draws far less.
            return torch.empty(rows, columns, device=device, dtype=dtype).normal_(std=columns**-0.5)

        self.facts = {"width": width, "layers": layers, "dtype": str(dtype), "torch": str(torch.__version__)}
        self._device, self._width = device, width
        self._words, self._places = drawn(VOCABULARY, width), drawn(CONTEXT_TOKENS, width)
        shapes = [(3 * width, width), (width, width), (4 * width, width), (width, 4 * width)]
        self._layers = [[drawn(*shape) for shape in shapes] for _ in range(layers)]
        # Zeros, since a mask does not hide a NaN that was left in memory.
        self._cache = torch.zeros(layers, 2, SLOTS, width // _HEAD, CONTEXT_TOKENS, _HEAD, device=device, dtype=dtype)

    @torch.no_grad()
    def prefill(self, slot: int, tokens: list[int]) -> int:
        """Read a prompt into a slot, and give the next token."""
        state = (self._words[torch.tensor(tokens, device=self._device)] + self._places[: len(tokens)])[None]
        for layer, cache in zip(self._layers, self._cache, strict=True):
            query, key, value = self._projected(state, layer)
            cache[0, slot, :, : len(tokens)], cache[1, slot, :, : len(tokens)] = key[0], value[0]
            state = self._mixed(
                state, functional.scaled_dot_product_attention(query, key, value, is_causal=True), layer
            )
        return self._next(state)[0]

    @torch.no_grad()
    def decode(self, tokens: list[int], places: list[int]) -> list[int]:
        """One step of the first slots together: slot i takes `tokens[i]` at `places[i]`, and gives its next token."""
        count, length = len(tokens), max(places) + 1
        slots, given, at = torch.tensor([list(range(count)), tokens, places], device=self._device)
        visible = (torch.arange(length, device=self._device) <= at[:, None])[:, None, None]
        state = (self._words[given] + self._places[at])[:, None]
        for layer, (keys, values) in zip(self._layers, self._cache, strict=True):
            query, key, value = self._projected(state, layer)
            keys[slots, :, at], values[slots, :, at] = key[:, :, 0], value[:, :, 0]
            past = keys[:count, :, :length], values[:count, :, :length]
            state = self._mixed(state, functional.scaled_dot_product_attention(query, *past, attn_mask=visible), layer)
        return self._next(state)

    def _normed(self, state: torch.Tensor) -> torch.Tensor:
        return functional.layer_norm(state, [self._width])

    def _projected(self, state: torch.Tensor, layer: list[torch.Tensor]) -> torch.Tensor:
        """From (batch, token, width) to (query key value, batch, head, token, _HEAD)."""
        return functional.linear(self._normed(state), layer[0]).unflatten(2, (3, -1, _HEAD)).permute(2, 0, 3, 1, 4)

    def _mixed(self, state: torch.Tensor, attended: torch.Tensor, layer: list[torch.Tensor]) -> torch.Tensor:
        state = state + functional.linear(attended.transpose(1, 2).flatten(2), layer[1])
        return state + functional.linear(functional.gelu(functional.linear(self._normed(state), layer[2])), layer[3])

    def _next(self, state: torch.Tensor) -> list[int]:
        return functional.linear(self._normed(state[:, -1]), self._words).argmax(-1).tolist()


def width_for(free_bytes: int) -> int:
    """The widest model whose weights and cache, at two bytes a value, leave room on the device."""
    for width in range(_WIDEST, _WIDTH_STEP, -_WIDTH_STEP):
        values = width * (_LAYERS * (12 * width + 2 * SLOTS * CONTEXT_TOKENS) + VOCABULARY + CONTEXT_TOKENS)
        if 2 * values <= _MEMORY_SHARE * free_bytes:
            return width
    return _WIDTH_STEP


def on_gpu() -> Transformer:
    """A model that loads the first GPU that CUDA shows. Its facts have that GPU's `uuid`, where PyTorch gives it."""
    if not torch.cuda.is_available():
        raise RuntimeError(f"PyTorch {torch.__version__} sees no GPU. Check its build, and CUDA_VISIBLE_DEVICES.")
    if hasattr(torch.backends.cuda, "enable_cudnn_sdp"):
        # cuDNN plans anew for every length of context, which takes far longer than the step.
        torch.backends.cuda.enable_cudnn_sdp(False)
    device = torch.cuda.get_device_properties(0)
    # Before Ampere, bfloat16 is emulated.
    dtype = torch.bfloat16 if device.major >= 8 else torch.float16
    model = Transformer("cuda:0", dtype, width_for(torch.cuda.mem_get_info(0)[0]), _LAYERS)
    model.facts |= {"uuid": str(getattr(device, "uuid", "")), "cuda": torch.version.cuda}
    return model
