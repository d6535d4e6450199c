"""rcl's sweeper. Hydra loads one only from this namespace, and imports it in every Hydra app."""

from hydra._internal.core_plugins.basic_sweeper import BasicSweeper


class CheckedSweeper(BasicSweeper):
    def sweep(self, arguments: list[str]) -> None:
        from rcl.config.catalog import Catalog
        from rcl.launch.sweep import sweep

        assert self.hydra_context is not None
        assert self.launcher is not None
        catalog = Catalog(self.hydra_context.config_loader)
        sweep(catalog, self.launcher, self._parse_config(), arguments, self.max_batch_size)
