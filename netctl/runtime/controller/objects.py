"""What a reconcile does with its object: the `only` test, finalizers, daemons, the reconciler."""

from typing import Any

from netctl.api.kinds import kind, meta
from netctl.api.model import Key
from netctl.base.errors import ConfigError
from netctl.cache.changes import Change
from netctl.runtime.controller.context import Context, Result
from netctl.runtime.controller.daemons import Daemons
from netctl.runtime.controller.declaration import Controller, Reconciler


class Objects:
    """Runs a controller's functions for a key.

    `field_managers` are the names under which the controller may have stored a finalizer.
    """

    def __init__(
        self, controller: Controller[Any], daemons: Daemons, field_managers: set[str]
    ) -> None:
        functions = controller.functions
        if not (
            functions.by_key or functions.by_object or functions.finalizers or functions.daemons
        ):
            raise ConfigError(
                f"the controller {controller.name!r} has nothing to run: decorate an async "
                "function with its `reconcile`"
            )
        self._controller, self._functions, self._daemons = controller, functions, daemons
        self._kind, self._lister = controller.informer.kind, controller.lister
        self._field_managers = field_managers
        #: What workers call.
        self.reconcile: Reconciler[Key] = self._by_object
        if functions.by_key:
            self.reconcile = self._by_key if functions.only else functions.by_key

    def passes(self, change: Change[Any]) -> bool:
        """Apply the controller's `when` filter, which can hold up no deletion and no daemon."""
        functions, deleted = self._functions, change.type == "deleted"
        if (deleted or change.terminating) and change.key in self._daemons:
            return True
        if not deleted and self.awaits_finalizer(change):
            return True
        if deleted and self._controller.unselected and self._has_finalizer(change.object):
            return True  # it has only left the selector, and its deletion may have begun by now
        if functions.only:
            selected = [self._selects(state) for state in change.states]
            if not any(selected):
                return False
            if not all(selected):
                return True
        return functions.when is None or functions.when(change)

    def awaits_finalizer(self, change: Change[Any]) -> bool:
        """Say whether a change starts a deletion that one of our finalizers is holding up."""
        if not (change.terminating and self._functions.finalizers):
            return False
        began = change.old is None or not meta(change.old).deletion_timestamp
        return began and self._has_finalizer(change.object)

    def _has_finalizer(self, obj: object) -> bool:
        return not self._functions.finalizers.keys().isdisjoint(meta(obj).finalizers)

    def _selects(self, obj: object) -> bool:
        """Run the `only` test. If it raises, the reconcile runs it again and reports the error."""
        assert self._functions.only
        try:
            return self._functions.only(obj)
        except Exception:
            return True

    async def _by_key(self, key: Key, ctx: Context) -> Result | None:
        only, reconcile = self._functions.only, self._functions.by_key
        assert only
        assert reconcile
        obj = self._lister.get(key)
        return await reconcile(key, ctx) if obj is None or only(obj) else None

    async def _by_object(self, key: Key, ctx: Context) -> Result | None:
        functions, obj = self._functions, self._lister.get(key)
        if obj is None or self._kind.meta(obj).deletion_timestamp:
            await self._daemons.stop(key)
            return await self._finalize(key, obj, ctx)
        if functions.only and not functions.only(obj):
            await self._daemons.stop(key)
            return None
        for name in functions.finalizers:
            await ctx.client.add_finalizer(obj, name)
        if functions.daemons:
            await self._daemons.start(key, obj)
        return await functions.by_object(obj, ctx) if functions.by_object else None

    async def _finalize(self, key: Key, obj: Any, ctx: Context) -> Result | None:
        """Clean up an object that is being deleted. It is None if the cache does not hold it."""
        finalizers, unselected = self._functions.finalizers, self._controller.unselected
        cached = obj if obj is not None or unselected is None else unselected.lister.get(key)
        if cached is None:
            return None
        metadata = meta(cached)
        names = [name for name in reversed(finalizers) if name in metadata.finalizers]
        if not (names and metadata.deletion_timestamp):
            return None
        if obj is None or (self._functions.only and not self._selects(obj)):
            obj, names = await self._left_behind(key, names, ctx)
        for name in names:
            if (not_yet := await finalizers[name](obj, ctx)) is not None:
                return not_yet
            await ctx.client.remove_finalizer(obj, name)
        return None

    async def _left_behind(self, key: Key, names: list[str], ctx: Context) -> tuple[Any, list[str]]:
        """Read an object that is no longer ours, and keep the finalizers that we stored on it.

        Another installation of the program, with another selector, uses the same finalizer names.
        """
        as_dict = kind(self._kind.api_version, self._kind.name, self._kind.plural)
        whole = await ctx.client.find(as_dict, key.name, key.namespace)
        metadata = whole["metadata"] if whole else {}
        if not metadata.get("deletionTimestamp"):
            return None, []
        ours = [name for name in names if stored_by(self._field_managers, name, metadata)]
        obj = await ctx.client.find(self._kind, key.name, key.namespace) if ours else None
        same = obj is not None and self._kind.meta(obj).uid == metadata["uid"]
        return obj, ours if same else []


def stored_by(field_managers: set[str], finalizer: str, metadata: dict[str, Any]) -> bool:
    """Say whether an object has a finalizer that one of these managers stored, or nobody known."""
    managers = {
        entry.get("manager")
        for entry in metadata.get("managedFields") or ()
        if f'v:"{finalizer}"'
        in entry.get("fieldsV1", {}).get("f:metadata", {}).get("f:finalizers", ())
    }
    present = finalizer in metadata.get("finalizers", ())
    return present and (not managers or not managers.isdisjoint(field_managers))
