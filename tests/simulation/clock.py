"""An event loop whose time jumps to the next timer whenever nothing real is under way."""

import asyncio
import selectors

from streamflow.store.writer import DatabaseRecorder


class Deadlock(BaseException):
    pass


class VirtualLoop(asyncio.SelectorEventLoop):
    def __init__(self, start):
        self.now = start
        self.busy = 0
        loop = self

        class Selector(selectors.DefaultSelector):
            def select(self, timeout=None):
                if timeout == 0 or loop.busy:
                    return super().select(0 if timeout == 0 else 0.05)
                if events := super().select(0 if timeout else 5):
                    return events
                if timeout is None:
                    raise Deadlock([task.get_stack() for task in asyncio.all_tasks(loop)])
                loop.now += timeout
                return []

        super().__init__(Selector())

    def time(self):
        return self.now

    def wait_for_real(self, future):
        def done(_):
            self.busy -= 1

        self.busy += 1
        future.add_done_callback(done)
        return future

    def run_in_executor(self, *arguments):
        return self.wait_for_real(super().run_in_executor(*arguments))


def install(start, on_start, on_end):
    """Make every run in this process use a virtual clock that begins at `start`."""
    flush = DatabaseRecorder.flush
    DatabaseRecorder.flush = lambda self: asyncio.get_running_loop().wait_for_real(asyncio.ensure_future(flush(self)))

    async def watched(work):
        on_start(asyncio.get_running_loop())
        result = await work
        on_end()
        return result

    def run(work):
        with asyncio.Runner(loop_factory=lambda: VirtualLoop(start)) as runner:
            return runner.run(watched(work))

    asyncio.run = run
