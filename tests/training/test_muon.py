import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from rcl.training.optim.muon import Muon, all_orthogonalised


@given(st.integers(1, 12), st.integers(1, 40), st.integers(0, 99))
def test_the_gram_form_is_the_quintic_applied_to_each_singular_value(rows, columns, seed):
    generator = torch.Generator().manual_seed(seed)
    matrix = torch.randn(rows, columns, generator=generator, dtype=torch.float64)
    left, values, right = torch.linalg.svd(matrix, full_matrices=False)
    values = values / values.norm()
    for _ in range(4):
        values = 3.4445 * values - 4.775 * values**3 + 2.0315 * values**5
    assert torch.allclose(all_orthogonalised([matrix])[0], left @ values.diag() @ right, atol=1e-8)


def test_a_kernel_turns_against_its_gradient_and_keeps_its_norm():
    kernel = nn.Parameter(torch.tensor([3.0, 0.0]).view(1, 2, 1, 1))
    kernel.grad = torch.tensor([0.0, 1e-4]).view(1, 2, 1, 1)
    Muon([kernel], lr=1 / 7).step()  # a step as long as the kernel: 45 degrees
    assert kernel.flatten().tolist() == pytest.approx([3 / 2**0.5, -3 / 2**0.5])


def test_a_kernel_without_a_gradient_stays():
    kernel = nn.Parameter(torch.randn(4, 2, 3, 3))
    before, kernel.grad = kernel.detach().clone(), torch.zeros_like(kernel)
    Muon([kernel], lr=0.1).step()
    assert torch.allclose(kernel, before)


def test_other_weights_take_adams_steps():
    start, gradients, ends = torch.randn(3, 5), torch.randn(4, 3, 5), []
    for kind in (Muon, torch.optim.Adam):
        weight = nn.Parameter(start.clone())
        optimizer = kind([weight], lr=0.1)
        for gradient in gradients:
            weight.grad = gradient
            optimizer.step()
        ends.append(weight)
    assert torch.equal(*ends)


@given(
    st.lists(st.tuples(st.integers(1, 5), st.integers(1, 4), st.sampled_from([1, 3])), max_size=6)
)
def test_kernels_that_step_together_move_as_each_would_alone(shapes):
    together = [nn.Parameter(torch.randn(outputs, inputs, k, k)) for outputs, inputs, k in shapes]
    alone = [nn.Parameter(kernel.detach().clone()) for kernel in together]
    bias = nn.Parameter(torch.zeros(1))
    optimizers = [Muon([*together, bias], lr=0.01), *(Muon([kernel], lr=0.01) for kernel in alone)]
    for _ in range(2):
        for first, second in zip(together, alone, strict=True):
            first.grad = second.grad = torch.randn_like(first)
        for optimizer in optimizers:
            optimizer.step()
    torch.testing.assert_close(together, alone)
