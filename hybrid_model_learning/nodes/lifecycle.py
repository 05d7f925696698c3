"""A lifecycle node that starts by itself, and releases what each transition acquired."""

import traceback
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any, Generic, TypeVar

from rclpy.action import ActionClient, ActionServer
from rclpy.impl.implementation_singleton import rclpy_implementation
from rclpy.lifecycle import LifecycleNode, TransitionCallbackReturn

from hybrid_model_learning.cli.terminal import plain
from hybrid_model_learning.errors import InputError
from hybrid_model_learning.nodes.parameters import DeclaredParameters
from hybrid_model_learning.nodes.runner import RunnableNode, nothing_to_save
from hybrid_model_learning.settings.base import checked
from hybrid_model_learning.settings.nodes import ManagedSettings

Schema = TypeVar("Schema", bound=ManagedSettings)

_ACTIONS = (ActionClient, ActionServer)


class ManagedNode(LifecycleNode, RunnableNode, Generic[Schema]):
    """Override `warm_up`, `configure` and `activate`; raise InputError to refuse a transition.

    The publishers, subscriptions, services, timers and action servers that `configure` makes are
    destroyed at cleanup, and those of `activate` at deactivation. Anything else goes on the stack
    that each is given: `resources.callback(self.save)` saves on every way out but SIGKILL.
    """

    settings: Schema

    def __init__(self, name: str, schema: type[Schema]) -> None:
        super().__init__(name)
        self._declared = DeclaredParameters(self, schema)
        self._configured, self._active = ExitStack(), ExitStack()
        service = self._service_change_state
        service.callback = _refusing_impossible_transitions(service.callback)

    def warm_up(self) -> None:
        """Compiles the kernels, before `configure`. A stop signal here ends the process at once."""

    def configure(self, resources: ExitStack) -> None:
        """Acquires what the node needs. `settings` has been checked."""

    def activate(self, resources: ExitStack) -> None:
        """Starts the work."""

    def start(self) -> None:
        given = {"autostart": self.get_parameter("autostart").value}
        if not checked(ManagedSettings, given, "parameter").autostart:
            return
        # With no manager to try again, a node that cannot start had better exit.
        for trigger in (self.trigger_configure, self.trigger_activate):
            if trigger() != TransitionCallbackReturn.SUCCESS:
                raise InputError(f"{self.get_name()} did not start")

    def close(self) -> None:
        with self._configured:
            self._active.close()

    def on_configure(self, state: Any) -> Any:
        def configure(resources: ExitStack) -> None:
            self.settings = self._declared.read()
            self._declared.frozen = True
            resources.callback(setattr, self._declared, "frozen", False)
            with nothing_to_save():
                self.warm_up()
            self.configure(resources)

        return self._attempt(lambda: self._acquire(self._configured, configure))

    def on_activate(self, state: Any) -> Any:
        return self._attempt(lambda: self._acquire(self._active, self.activate))

    def on_deactivate(self, state: Any) -> Any:
        return self._attempt(self._active.close, TransitionCallbackReturn.ERROR)

    def on_cleanup(self, state: Any) -> Any:
        return self._attempt(self._configured.close, TransitionCallbackReturn.ERROR)

    def on_shutdown(self, state: Any) -> Any:
        return self._attempt(self.close, TransitionCallbackReturn.ERROR)

    def on_error(self, state: Any) -> Any:
        return self._attempt(self.close)

    def _attempt(
        self, step: Callable[[], None], refused: Any = TransitionCallbackReturn.FAILURE
    ) -> Any:
        """rclpy would swallow the exception without a word."""
        try:
            step()
        except (InputError, OSError) as error:
            self.get_logger().error(plain(str(error)))
            return refused
        except Exception:
            self.get_logger().error(traceback.format_exc())
            return TransitionCallbackReturn.ERROR
        return TransitionCallbackReturn.SUCCESS

    def _acquire(self, kept: ExitStack, step: Callable[[ExitStack], None]) -> None:
        before = self._entities()
        with ExitStack() as resources:
            made: dict[Any, Callable[[Any], Any]] = {}
            resources.callback(lambda: [destroy(entity) for entity, destroy in made.items()])
            try:
                step(resources)
            finally:
                made |= {e: destroy for e, destroy in self._entities().items() if e not in before}
            kept.push(resources.pop_all())

    def _entities(self) -> dict[Any, Callable[[Any], Any]]:
        kinds = [
            (self.timers, self.destroy_timer),
            (self.subscriptions, self.destroy_subscription),
            (self.services, self.destroy_service),
            (self.clients, self.destroy_client),
            (self.guards, self.destroy_guard_condition),
            (self.publishers, self.destroy_publisher),
            # Event handlers are waitables too, but they go with their publisher or subscription.
            ((w for w in self.waitables if isinstance(w, _ACTIONS)), lambda w: w.destroy()),
        ]
        return {entity: destroy for entities, destroy in kinds for entity in entities}


def _refusing_impossible_transitions(change_state: Callable[[Any, Any], Any]) -> Any:
    """In rclpy, a request such as activating an active node ends the process."""

    def guarded(request: Any, response: Any) -> Any:
        try:
            return change_state(request, response)
        except rclpy_implementation.RCLError:
            response.success = False
            return response

    return guarded
