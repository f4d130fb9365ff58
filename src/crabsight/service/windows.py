"""Installing the service, through pywin32. As a program, this is what Windows starts."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import pywintypes
import servicemanager
import win32service
import win32serviceutil
import winerror

from crabsight.core.errors import CrabsightError
from crabsight.service.supervisor import supervise

_ACCOUNT = "NT AUTHORITY\\LocalService"  # not the system's, because users can write to the program's folder
_RESTART_MS, _STOP_SECONDS = 5000, 25


def install(settings: Path, name: str) -> None:
    """And start it. One of that name is replaced."""
    with _explained(name):
        with suppress(CrabsightError):
            remove(name)
        win32serviceutil.InstallService(
            None,
            name,
            name,
            startType=win32service.SERVICE_AUTO_START,
            userName=_ACCOUNT,
            exeName=sys.executable,
            exeArgs=f'-P -m {__name__} "{name}" "{settings}"',
            description=f"The crabsight line of {settings}",
        )
        _restart_on_failure(name)
        win32serviceutil.StartService(name)


def remove(name: str) -> None:
    with _explained(name):
        if win32serviceutil.QueryServiceStatus(name)[1] != win32service.SERVICE_STOPPED:
            win32serviceutil.StopService(name)
            win32serviceutil.WaitForServiceStatus(name, win32service.SERVICE_STOPPED, _STOP_SECONDS)
        win32serviceutil.RemoveService(name)


def _restart_on_failure(name: str) -> None:
    """Of the supervisor itself."""
    manager = win32service.OpenSCManager(None, None, win32service.SC_MANAGER_CONNECT)
    service = win32service.OpenService(manager, name, win32service.SERVICE_ALL_ACCESS)
    actions = [(win32service.SC_ACTION_RESTART, _RESTART_MS)]  # the last one repeats
    failure = {"ResetPeriod": 3600, "RebootMsg": None, "Command": None, "Actions": actions}
    win32service.ChangeServiceConfig2(service, win32service.SERVICE_CONFIG_FAILURE_ACTIONS, failure)
    for handle in (service, manager):
        win32service.CloseServiceHandle(handle)


@contextmanager
def _explained(name: str) -> Iterator[None]:
    try:
        yield
    except pywintypes.error as error:
        remedy = {
            winerror.ERROR_ACCESS_DENIED: "Run this as an administrator, with crabsight outside C:\\Users.",
            winerror.ERROR_SERVICE_DOES_NOT_EXIST: "Check its --name.",
        }.get(error.winerror, "Look for it in Services, and try again.")
        raise CrabsightError(f"The service {name}: {error.strerror} {remedy}") from None


def _serve(name: str, settings: Path) -> None:
    stop = threading.Event()

    class LineService(win32serviceutil.ServiceFramework):  # type: ignore[misc]
        _svc_name_ = name

        def SvcDoRun(self) -> None:  # noqa: N802
            supervise(settings, stop)

        def SvcStop(self) -> None:  # noqa: N802
            self.ReportServiceStatus(win32service.SERVICE_STOP_PENDING, 1000 * _STOP_SECONDS)
            stop.set()

        SvcShutdown = SvcStop

    servicemanager.Initialize()
    servicemanager.PrepareToHostSingle(LineService)
    servicemanager.StartServiceCtrlDispatcher()


if __name__ == "__main__":
    _serve(sys.argv[1], Path(sys.argv[2]))
