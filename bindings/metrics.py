from bindings.delivery import metrics as delivery
from bindings.inventory import metrics as inventory
from bindings.versions import metrics as versions
from controlplane.monitoring.metrics import Sheet


def fill(sheet: Sheet) -> None:
    delivery.fill(sheet)
    inventory.fill(sheet)
    versions.fill(sheet)
