"""Loads an engine directory on a target, and checks it against its reference poses."""

import logging
from contextlib import suppress

import numpy as np

from edge.common.errors import UserError
from edge.common.files import atomic_write
from edge.engine.base import Engine
from edge.engine.cpu import CpuEngine
from edge.engine.cuda import CudaEngine
from edge.engine.directory import GRAPH_FILE, PLAN_FILE, REFERENCE_FILE, EngineDirectory
from edge.engine.plan import IncompatiblePlanError, build_plan, create_cuda_engine
from edge.engine.target import Target, TargetName, select_target
from edge.engine.tuning import tune_input_transfer

logger = logging.getLogger(__name__)


def load_engine(directory: EngineDirectory, target_name: TargetName = "auto") -> Engine:
    target = select_target(target_name)
    engine = _load_plan(directory, target) if target.gpu else CpuEngine(directory.path / GRAPH_FILE)
    try:
        _verify_reference_poses(engine, directory)
        if isinstance(engine, CudaEngine) and target.tensorrt:
            view = directory.manifest.view
            cache_path = target.tensorrt.get_cache_path("mapped-memory-{}x{}".format(*view.size))
            tune_input_transfer(engine, view, cache_path)
    except BaseException:
        engine.close()
        raise
    return engine


def _load_plan(directory: EngineDirectory, target: Target) -> CudaEngine:
    """Use the directory's plan if it matches this device, or else a cached plan, or build one."""
    assert target.tensorrt
    manifest, identity = directory.manifest, target.tensorrt.identity
    cached = target.tensorrt.get_cache_path(f"{manifest.hashes[GRAPH_FILE]}.plan")
    candidates = [cached] if cached.exists() else []
    built_for = manifest.plan or {}
    # A plan that was built without a GPU is portable between the GPUs that its builder supports.
    keys = identity if built_for.get("gpu") else ["builder"]
    if all(built_for.get(key) == identity[key] for key in keys) and directory.is_intact(PLAN_FILE):
        candidates.insert(0, directory.path / PLAN_FILE)
    for path in candidates:
        with suppress(IncompatiblePlanError):
            return create_cuda_engine(target, path.read_bytes())
    logger.info("Building a TensorRT plan for this GPU. This happens once, and can take minutes.")
    plan = build_plan(target, directory.path / GRAPH_FILE, manifest)
    with atomic_write(cached) as temporary:
        temporary.write_bytes(plan)
    return create_cuda_engine(target, plan)


def _verify_reference_poses(engine: Engine, directory: EngineDirectory) -> None:
    """This takes a few frames, which also warm up the engine, so it runs on every load."""
    with np.load(directory.path / REFERENCE_FILE) as reference:
        points = engine.infer({"view": reference["views"]})["points"]
        drift = 1000 * np.linalg.norm(points - reference["points"], axis=-1).mean()
    # Random weights amplify the smallest difference, and are only used for timing.
    limit = 2 * directory.manifest.max_drift_mm if directory.manifest.training_data else np.inf
    if not drift <= limit:
        raise UserError(
            f"{engine.description} is {drift:.0f} mm from the reference poses of {directory.path} "
            f"(limit {limit:g}). Rebuild it on this machine, or use another precision or `target`."
        )
