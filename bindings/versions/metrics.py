from bindings.versions.history import History
from bindings.versions.status import is_expiring
from controlplane.monitoring.metrics import Sheet


def fill(sheet: Sheet) -> None:
    for name, history in History.of_all().items():
        if dates := [version.expires_at for version in history.served if version.expires_at]:
            sheet.expiry("password", name, "", min(dates), None)
            sheet.add("password_expiring", int(any(map(is_expiring, history.served))), name=name)
