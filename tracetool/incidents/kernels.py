"""The assertions that GPU kernels failed, and the error on the host that each belongs to."""

from tracetool.incidents.belonging import NEAR
from tracetool.incidents.merging import Merged
from tracetool.model import Error
from tracetool.readers.events import FailedAssertion, Trace
from tracetool.readers.ml.cuda import CUDA

# How many lines may stand between a kernel's assertions and the host's error.
NEAR_ERROR = 1_000
MAX_KERNELS, MAX_ASSERTIONS = 200, 8
GPU_ERRORS = ("cuda", "hip error", "cudnn", "cublas", "device-side")


class Kernels:
    def __init__(self) -> None:
        # One for each run of assertions. It loses its error to the host's, if that is found.
        self.traces: list[Trace] = []

    def add(self, event: FailedAssertion) -> list[Trace]:
        """Return the traces that have waited too long for an error."""
        kernel = self.traces[-1] if self.traces else None
        is_near = kernel and event.first_line <= kernel.last_line + NEAR
        if not (kernel and is_near and kernel.process == event.process):
            kernel = Trace(CUDA, "exception", Error(message=str(event.assertion)))
            kernel.process, kernel.first_line = event.process, event.first_line
            kernel.line, kernel.facts.assertion_line = event.line, event.first_line
            self.traces.append(kernel)
        kernel.last_line, assertions = event.last_line, kernel.facts.assertions
        # The detail may hold each thread's own value.
        is_new = all(assertion.site != event.assertion.site for assertion in assertions)
        if is_new and len(assertions) < MAX_ASSERTIONS:
            assertions.append(event.assertion)
        return self.take_unclaimed(keep=MAX_KERNELS)

    def give_to(self, failure: Merged) -> None:
        """The driver prints a kernel's lines before or after the error, and without its prefix."""
        whole = failure.whole
        for kernel in self.traces if self.traces and _is_gpu_error(whole) else ():
            distance = max(kernel.first_line - whole.last_line, whole.first_line - kernel.last_line)
            if distance < NEAR_ERROR and kernel.process.may_be(whole.process):
                failure.take_facts(kernel.facts)
                kernel.error = None

    def take_unclaimed(self, keep: int = 0) -> list[Trace]:
        """Those that no error has taken. The last `keep` still wait for theirs."""
        count = max(len(self.traces) - keep, 0)
        taken, self.traces = self.traces[:count], self.traces[count:]
        return [trace for trace in taken if trace.error]


def _is_gpu_error(trace: Trace) -> bool:
    message = (trace.error and trace.error.message or "").lower()
    return "out of memory" not in message and any(word in message for word in GPU_ERRORS)
