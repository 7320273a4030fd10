"""A discrete problem on a device, with its state and the means to step it. This part is the same for all devices."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from sem.arrays import Array
from sem.backends.field import DeviceField
from sem.backends.interface import DeviceArray, FieldForcing, Level, Operator, Pending
from sem.backends.program import Action, Instruction, step_program, taped_program
from sem.backends.queue import Queue, Task
from sem.backends.state import State, StateArray
from sem.backends.tapes import Tapes
from sem.physics.node_operation import Stage
from sem.physics.step_coefficients import StepCoefficients


class Backend:
    """The fields of all time levels on one device."""

    def __init__(
        self, levels: Sequence[Level], queue: Queue, load_field: Callable[[Operator], DeviceField], assembly: str
    ) -> None:
        self.queue = queue
        self.assembly = assembly
        """The strategy in use for summing forces at shared nodes."""
        self._level_coefficients = [StepCoefficients.frozen(0.0)] * len(levels)
        self._tapes: Tapes | None = None
        self._opening = list[Task]()
        self._steppers = list[Callable[[int], None]]()
        """What takes plain steps, and then what takes taped ones if there are tapes."""
        with queue.phase("loading the mesh"):
            self.levels = [{name: load_field(operator) for name, operator in level.items()} for level in levels]
            """The fields of each level, by name."""
            for coarse, fine in zip(self.levels, self.levels[1:], strict=False):
                for name, field in fine.items():
                    coarse[name].link(field)
            self._load_operations()
        self.fields = list(self.levels[0].values())
        """The fields of level 0, which cover the whole mesh, in the order of their steps."""

    def can_take(self, levels: Sequence[Level]) -> bool:
        """Return whether `refill` can take these operators: whether they have the same arrays of coefficients."""
        pairs = zip(self._operators, levels, strict=False)
        return bool(self.levels) and all(
            level[name].coefficients is operator.coefficients
            for loaded, level in pairs
            for name, operator in loaded.items()
        )

    def release(self) -> None:
        """Give the device's memory back, even while others still refer to this back end. It cannot step after that."""
        for references in self.levels, self.fields, self._steppers, self._opening, self._unforced_tasks:
            references.clear()
        self.queue = self.queue.beside()

    def refill(self, levels: Sequence[Level]) -> None:
        """Take the operators of another model on the same elements and nodes, into the arrays that are there."""
        with self.queue.phase("loading the mesh"):
            for fields, level in zip(self.levels, levels, strict=True):
                for name, field in fields.items():
                    field.refill(level[name])
            self._load_operations()

    def memory_bytes(self) -> int:
        return self.queue.memory_bytes()

    def set_sub_step(self, level: int, step: StepCoefficients) -> None:
        """Set the coefficients with which a finer level sub-steps. The coarser levels cannot step until it has them."""
        self._level_coefficients[level] = step
        self._unforced_tasks.clear()
        for field in self.levels[level].values():
            field.sub_step_factor = float(step.factor)

    def drop_finest(self) -> None:
        """Remove the finest level."""
        del self.levels[-1], self._level_coefficients[-1]
        for field in self.levels[-1].values():
            field.finer = None

    def zero(self, level: int = 0) -> None:
        """Clear the whole state, from this level on."""
        with self.queue.phase("setting the field"):
            for finer in range(level, len(self.levels)):
                for array in self._arrays(finer):
                    self.queue.clear(array)

    def rescale(self, scale: float, level: int = 0) -> None:
        """Scale u and clear q."""
        with self.queue.phase("finding the time step"):
            for field in self.levels[level].values():
                field.rescale(scale)

    def unforced_steps(self, count: int, step: StepCoefficients, level: int = 0) -> None:
        """Step the linear operator alone: without sources, damped nodes or receivers."""
        with self.queue.phase("finding the time step"):
            self.queue.run(self._tasks(step_program(self._operators, level), level, step, False), count)

    def prepare(self, forcings: Sequence[FieldForcing], step: StepCoefficients, longest_chunk: int) -> None:
        """Make ready for `advance`, with one forcing for each of `fields`. The motion is kept."""
        queue = self.queue
        self._level_coefficients[0] = step
        with queue.phase("loading the sources and receivers"):
            self._amplitudes = queue.zeros((longest_chunk + 1, forcings[0].sources.shape[1]), self.fields[0].real)
            for (name, field), forcing in zip(self.levels[0].items(), forcings, strict=True):
                field.prepare(forcing, self._amplitudes)
                for fields, sources in zip(self.levels[1:], forcing.finer_sources, strict=False):
                    fields[name].set_sources(*sources, self._amplitudes)
            self._opening = [task for field in self.fields if field.injects_early for task in field.source_tasks()]
            closing = [task for field in self.fields for task in field.history_tasks(step) + field.record_tasks()]
            programs = [step_program(self._operators)]
            if self._tapes:
                programs.append(taped_program(self._operators, self._tapes))
            exchanges = any(operator.halo for level in self._operators for operator in level.values())
            self._steppers = [
                queue.repeater(self._tasks(program, 0, step, True) + closing, len(self.levels), exchanges)
                for program in programs
            ]

    def advance(self, amplitudes: Array, tape_step: int | None = None, steps_done: int = 0) -> list[Pending]:
        """Take one step for each row of `amplitudes` [step, time function].

        Return each field's receiver samples after every step, as [step, row, component].
        With a `tape_step`, the steps' frames go on the tapes from there on. A `PeakHistory` counts from `steps_done`.
        """
        queue = self.queue
        # A step may end by adding the next one's sources. The last adds zeros, and leaves that to the next chunk.
        padded = np.zeros((len(amplitudes) + 1, amplitudes.shape[1]), self._amplitudes.dtype)
        padded[:-1] = amplitudes
        with queue.phase("stepping"):
            queue.write(self._amplitudes, padded)
            queue.write(queue.counters, np.array([0, tape_step or 0, steps_done], np.int32))
            queue.run(self._opening)
            self._steppers[tape_step is not None](len(amplitudes))
            return [queue.download(field.samples[: len(amplitudes)], "stepping") for field in self.fields]

    def blown_up(self) -> Callable[[], bool]:
        """Start to look whether any field has blown up, and return a function that waits for the answer."""
        with self.queue.phase("stepping"):
            answers = [field.blown_up() for field in self.fields]
        return lambda: any(answer().any() for answer in answers)

    def allocate_tapes(self, tapes: Tapes | None) -> None:
        """Allocate the tapes, or free them if given None. Call this before `prepare`.

        The tapes share their memory pool with the copies of the state, so both go back to the system together.
        """
        with self.queue.phase("making room for the forward field"):
            self.queue.fetch(self.queue.counters)  # waits until the device is done with the old tapes
            self._tapes = tapes
            self._spare = self.queue.beside()
            self._steppers = []
            for level, fields in enumerate(self.levels):
                for name, field in fields.items():
                    shape = (tapes.steps, tapes.frames(level, name)) if tapes else (0, 0)
                    field.tape = self._spare.empty((*shape, *field.q.shape), field.real)

    def frame_bytes(self, level: int, field: str) -> int:
        return self.levels[level][field].q.nbytes

    def state_bytes(self) -> int:
        """Return the size of what `copy_state` returns."""
        return sum(array.nbytes for array in self._arrays(0))

    def copy_state(self) -> list[DeviceArray]:
        """Copy, on the device, what a prepared run needs to repeat its next steps."""
        with self.queue.phase("copying the field"):
            return [self._spare.copy(array) for array in self._arrays(0)]

    def restore(self, state: list[DeviceArray] | None) -> None:
        """Go back to a state from `copy_state`, or to rest if given None."""
        with self.queue.phase("setting the field"):
            for index, array in enumerate(self._arrays(0)):
                if state:
                    self.queue.assign(array, state[index])
                else:
                    self.queue.clear(array)

    def save(self) -> State:
        """Return a copy on the host of a prepared run's whole state, for a checkpoint."""
        with self.queue.phase("copying the field"):
            return {key: view(self.queue.fetch(array)) for key, (array, view) in self._table(0).items()}

    def resume(self, fill: Callable[[State], None]) -> None:
        """Continue from the values that `fill` writes into a blank state."""
        table = self._table(0)
        blanks = {key: np.zeros(array.shape, array.dtype) for key, (array, _) in table.items()}
        fill({key: table[key].view(blank) for key, blank in blanks.items()})
        with self.queue.phase("setting the field"):
            for key, blank in blanks.items():
                self.queue.write(table[key].array, blank)
            for field in self.fields:
                self.queue.run(field.select(None).after_moving())

    @property
    def _operators(self) -> list[Level]:
        return [{name: field.operator for name, field in fields.items()} for fields in self.levels]

    def _load_operations(self) -> None:
        self._unforced_tasks = dict[tuple[Any, ...], list[Task]]()
        """The tasks of `unforced_steps` so far. The search for the CFL limit asks for most of them many times."""
        for fields in self.levels:
            for field in fields.values():
                field.load_operations(fields)

    def _table(self, level: int) -> dict[tuple[str, str], StateArray]:
        """Return a level's state. A run needs only level 0's, as the finer ones start each step anew."""
        return {(name, key): entry for name, field in self.levels[level].items() for key, entry in field.state.items()}

    def _arrays(self, level: int) -> Iterator[DeviceArray]:
        return (entry.array for entry in self._table(level).values())

    def _tasks(self, program: list[Instruction], top: int, top_step: StepCoefficients, prepared: bool) -> list[Task]:
        """Return the work of one step of the level `top`. Unless `prepared`, only the linear operator acts."""
        known = {} if prepared else self._unforced_tasks
        counting = max(n for n, instruction in enumerate(program) if instruction.act == Action.STEP)
        tasks = list[Task]()
        for n, instruction in enumerate(program):
            from_rest = instruction.level != top
            step = self._level_coefficients[instruction.level] if from_rest else top_step
            key = instruction, step, prepared, from_rest, n > counting
            if key not in known:
                known[key] = self._instruction_tasks(*key)
            tasks += known[key]
        return tasks

    def _instruction_tasks(
        self, instruction: Instruction, step: StepCoefficients, prepared: bool, from_rest: bool, late: bool
    ) -> list[Task]:
        """Return the work of one instruction. `late` says that the time step has been counted as done before it."""
        act, level, name, function, slot, frame = instruction
        field = self.levels[level][name]
        operations = partial(field.operation_tasks, step=step, only_linear=not prepared, from_rest=from_rest)
        match act:
            case Action.SPONGE:
                return field.sponge_tasks(step)
            case Action.DAMPING:
                return operations(Stage.DAMPING)
            case Action.SOURCES:
                return field.source_tasks(late)
            case Action.HALO:
                return [task for half in field.halo_tasks() for task in half]
            case Action.TAPE if function:
                return field.tape_tasks(function, slot, frame, step, late)
            case Action.TRANSFER if function:
                return field.transfer_tasks(function, step)
        driven = prepared and act == Action.STEP
        tasks = field.source_tasks() if driven and not field.injects_early else []
        tasks += operations(Stage.BEFORE_ELEMENTS) + field.element_tasks(step)
        if on_forces := operations(Stage.AFTER_ASSEMBLY):
            tasks += field.assembly_tasks() + on_forces
        counts = driven and field is self.fields[-1]
        tasks += field.update_tasks(step, damped=driven, assembled=bool(on_forces), counts=counts)
        return tasks + operations(Stage.AFTER_UPDATE)
