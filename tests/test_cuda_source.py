"""The CUDA variants compile with NVRTC, and fit the cards. No GPU is needed."""

import re
from dataclasses import replace
from functools import cache
from itertools import product

import numpy as np
import pytest
from added_physics import plastic, with_everything

import sem
from sem.backends.cpu.field import CpuField
from sem.backends.cuda.source import (
    STRATEGIES,
    Limits,
    ThreadBlock,
    bundle_bytes,
    bundle_room,
    choose_lanes,
    correlation_bytes,
    correlation_source,
    node_source,
    operation_source,
)
from sem.backends.tapes import Correlation
from sem.errors import InputError
from sem.physics.anisotropic import anisotropic_law
from sem.physics.attenuation import Relaxation, ViscoacousticMemory
from sem.physics.elastic import ELASTIC
from sem.physics.scalar import SCALAR
from sem.physics.sensitivity import GradientProduct, NodeProduct
from sem.space.integrand import CoefficientLayout, Integrand

CARDS = {
    "sm_75": Limits(40, 65536, 65536, 1024, 65536),
    "sm_86": Limits(84, 101376, 102400, 1536, 65536),
    "sm_90": Limits(132, 232448, 233472, 2048, 65536),
}
P100 = Limits(56, 49152, 65536, 2048, 65536)


def worst_block(dimension, degree, precision, limits, rank=0):
    """All kinds of coefficients, and a patch of elements that share nothing."""
    terms = tuple((direction, term) for direction in range(dimension) for term in range(1, 2**dimension))
    layouts = tuple(
        CoefficientLayout(curved, varying, ELASTIC) for curved in (False, True) for varying in (False, True)
    )
    integrand = Integrand(dimension, degree, precision, dimension, terms, layouts)
    if rank:
        integrand = replace(integrand, memory=Relaxation(3, rank))
    lanes = choose_lanes(dimension, degree, precision, integrand.inputs, limits)
    points = lanes * integrand.points
    return ThreadBlock(integrand, lanes, points, points, points + 7, limits)


def scan_of(product, layout, dimension):
    return Correlation(
        product, layout, np.zeros(1), np.zeros(dimension), np.zeros(dimension + 1), np.zeros(1), np.zeros(1)
    )


def check_compiles(block, assembly, card):
    for source in block.source(assembly, block.max_resident), node_source(block.integrand, assembly, block.limits):
        check_source(source, card)


@cache  # the kernels of the nodes have no degree, so many variants share their text
def check_source(source, card):
    nvrtc = pytest.importorskip("cuda.bindings.nvrtc")
    _, program = nvrtc.nvrtcCreateProgram(source.encode(), b"sem.cu", 0, [], [])
    options = [f"--gpu-architecture={card}".encode(), b"--std=c++17", b"--ptxas-options=-v"]
    (status,) = nvrtc.nvrtcCompileProgram(program, len(options), options)
    log = bytearray(nvrtc.nvrtcGetProgramLogSize(program)[1])
    nvrtc.nvrtcGetProgramLog(program, log)
    assert status == nvrtc.nvrtcResult.NVRTC_SUCCESS, log.decode()
    assert nvrtc.nvrtcGetCUBINSize(program)[1] > 0
    # The launches count only dynamic shared memory, so the assembler must report no static one for any kernel.
    reports = re.findall(r"Used \d+ registers.*", log.decode())
    assert len(reports) == source.count("__global__")
    assert not [report for report in reports if re.search(r"[1-9]\d* bytes smem", report)]


@pytest.mark.parametrize(("assembly", "card"), list(zip(STRATEGIES, reversed(CARDS), strict=True)))
def test_each_strategy_and_generation_compiles(assembly, card):
    check_compiles(worst_block(3, 4, "float32", CARDS[card]), assembly, card)


def with_physics(block, name):
    """The block of an isotropic, lossless solid, changed to other physics."""
    integrand, dimension = block.integrand, block.integrand.dimension
    law, components = {
        "anisotropic": (anisotropic_law(dimension, dimension), dimension),
        "anisotropic sh": (anisotropic_law(1, 2), 1),
        "fluid": (SCALAR, 1),
    }.get(name.removesuffix(" pml").removeprefix("lossy "), (ELASTIC, dimension))
    memory = integrand.memory
    if "lossy" in name:
        memory = ViscoacousticMemory(3) if "fluid" in name else Relaxation(3, 2)
    layouts = tuple(layout._replace(law=law) for layout in integrand.layouts)
    integrand = replace(integrand, components=components, layouts=layouts, memory=memory, pml="pml" in name)
    integrand = replace(integrand, hanging=integrand.degree % 2 == 0)
    lanes = choose_lanes(dimension, integrand.degree, integrand.precision, integrand.inputs, block.limits)
    points = lanes * integrand.points
    return ThreadBlock(integrand, lanes, points, points, points + 7, block.limits)


PHYSICS = "solid", "lossy solid pml", "fluid pml", "anisotropic", "lossy fluid", "solid pml", "lossy anisotropic"
VARIANTS = [
    (dimension, degree, PHYSICS[(degree + 3 * dimension + shift) % 7], ("float32", "float64")[shift > 0])
    for dimension, degree, shift in product([2, 3], range(2, 9), [0, 1])
] + [(2, 4, "lossy anisotropic sh", "float32")]


@pytest.mark.slow
@pytest.mark.parametrize(("dimension", "degree", "physics", "precision"), VARIANTS)
def test_each_physics_and_degree_compiles(dimension, degree, physics, precision):
    """Every degree and every physics comes in both dimensions and both precisions, and the strategies take turns."""
    block = with_physics(worst_block(dimension, degree, precision, CARDS["sm_90"]), physics)
    check_compiles(block, STRATEGIES[(degree + dimension + len(physics)) % 3], "sm_90")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("dimension", "degree", "precision"), [(2, 2, "float64"), (3, 4, "float32"), (3, 8, "float64")]
)
def test_the_products_of_tapes_compile(dimension, degree, precision):
    block = worst_block(dimension, degree, precision, CARDS["sm_90"])
    cases = [(GradientProduct((-1,)), layout) for layout in block.integrand.layouts[1:3]] + [
        (NodeProduct((-1, 1), (-1,)), None)
    ]
    for multiplied, layout in cases:
        correlation = scan_of(multiplied, layout, dimension)
        integrand = replace(block.integrand, hanging=bool(layout and layout.curved))
        check_source(correlation_source(integrand, correlation, block.lanes, block.limits), "sm_90")


@pytest.mark.slow
def test_a_nonlinear_law_compiles():
    block = worst_block(3, 4, "float32", CARDS["sm_90"])
    layouts = tuple(layout._replace(nonlinear=layout.varying) for layout in block.integrand.layouts[:2])
    integrand = replace(block.integrand, layouts=layouts, nonlinear_law=plastic((3, 3), 1, 1).nonlinear_law)
    check_compiles(replace(block, integrand=integrand), "atomics", "sm_90")


@pytest.mark.slow
@pytest.mark.parametrize("friction", [False, True])
def test_the_node_operations_of_a_run_with_everything_compile(friction, monkeypatch):
    kernels = set()
    node_tasks = CpuField.node_tasks

    def collect(field, call):
        kernels.add(call.describe(lambda array: 0, False)[0])
        return node_tasks(field, call)

    monkeypatch.setattr(CpuField, "node_tasks", collect)
    settings, mesh, physics = with_everything(2, {"device": "cpu"}, friction)
    sem.run(settings, mesh=mesh, physics=physics)
    assert len(kernels) >= 4
    for kernel in kernels:
        check_source(operation_source(kernel), "sm_90")


@pytest.mark.slow
def test_the_smaller_blocks_of_a_t4_compile():
    block = worst_block(3, 8, "float64", CARDS["sm_75"])
    correlation = scan_of(GradientProduct((-1,)), block.integrand.layouts[1], 3)
    check_source(correlation_source(block.integrand, correlation, block.lanes, block.limits), "sm_75")
    check_compiles(worst_block(3, 4, "float64", CARDS["sm_75"], rank=1), "atomics", "sm_75")


@pytest.mark.parametrize("limits", [P100, *CARDS.values()], ids=["sm_60", *CARDS])
def test_every_kernel_fits_its_card_or_is_refused(limits):
    for dimension, degree, precision, rank in product([2, 3], range(2, 9), ["float32", "float64"], range(4)):
        block = worst_block(dimension, degree, precision, limits, rank)
        integrand = block.integrand
        assert block.threads <= 1024
        assert block.force_room < 2**15
        assert 0 < bundle_bytes(integrand, bundle_room(integrand, limits)) <= limits.shared_per_block
        correlation = scan_of(GradientProduct((-1,)), integrand.layouts[0], dimension)
        assert correlation_bytes(integrand, correlation, limits) <= limits.shared_per_block
        if block.shared_bytes <= limits.shared_per_block:
            block.check_fits()
            continue
        assert block.lanes == 1 and dimension == 3 and degree > 5 and (rank or limits is P100)
        with pytest.raises(InputError, match="shared memory") as refusal:
            block.check_fits()
        advised = int(re.search(r"mesh.degree: (\d)", str(refusal.value))[1])
        assert worst_block(3, advised, precision, limits, rank).fits
        assert ("Set solver.precision" in str(refusal.value)) == worst_block(3, degree, "float32", limits, rank).fits


def test_an_h100_keeps_its_largest_blocks():
    block = worst_block(3, 8, "float64", CARDS["sm_90"])
    correlation = scan_of(GradientProduct((-1,)), block.integrand.layouts[0], 3)
    assert bundle_room(block.integrand, block.limits) == 1536
    assert correlation_bytes(block.integrand, correlation, block.limits) == 2 * 2 * 3 * 9**3 * 8
