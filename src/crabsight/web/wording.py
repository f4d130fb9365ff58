"""Refusals, in the language of whoever asked."""

from starlette.exceptions import HTTPException
from starlette.requests import HTTPConnection

from crabsight.surveys.wording import LANGUAGES

_REFUSALS: dict[str, tuple[int, str, str]] = {
    "foreign": (403, "This page only answers at its own address.", "请使用本机显示的地址访问此页面。"),
    "token": (
        401,
        "Scan the QR code on the computer that runs crabsight.",
        "请扫描运行 crabsight 的电脑上显示的二维码。",
    ),
    "too large": (
        413,
        "{name} is over {megabytes} MB. Send a smaller copy.",
        "{name} 超过 {megabytes} MB，请上传较小的文件。",
    ),
    "too many": (413, "A batch holds at most {most} files. Split it.", "每批最多 {most} 个文件，请分批上传。"),
    "disk full": (507, "The disk is nearly full. Delete old surveys.", "磁盘空间不足，请删除旧的抽检记录。"),
    "not media": (415, "{name} is not a photo or a video, and is left out.", "{name} 不是照片或视频，已跳过。"),
    "bad name": (400, "{name} cannot be a file's name. Rename it.", "文件名 {name} 无法使用，请重命名。"),
    "unreadable": (
        400,
        "{name} cannot be read as a photo. Send a whole JPEG, PNG or HEIC of up to 200 megapixels.",
        "无法读取照片 {name}。请上传完整的 JPEG、PNG 或 HEIC 文件（不超过 2 亿像素）。",
    ),
    "missing": (404, "That no longer exists. Reload the page.", "该项目已不存在，请刷新页面。"),
    "newer": (409, "A newer crabsight made that. Upgrade crabsight.", "该项目由更新版本的 crabsight 创建，请先升级。"),
    "busy": (
        429,
        "{most} jobs are waiting already. Try again when one has finished.",
        "已有 {most} 个任务在排队，请稍后再试。",
    ),
    "wrong state": (409, "That cannot be done just now. Reload the page.", "当前无法执行此操作，请刷新页面。"),
    "no training": (
        501,
        'Training needs an extra. In the crabsight folder, run: pip install ".[train]"',
        '训练功能尚未安装。请在 crabsight 文件夹中运行：pip install ".[train]"',
    ),
    "failed": (400, "{reason}", "操作未完成。原因：{reason}"),
}


class RefusalError(HTTPException):
    def __init__(self, kind: str, **values: object) -> None:
        status, *self._texts = _REFUSALS[kind]
        self._values = values
        super().__init__(status, self.text("en"))

    def text(self, language: str) -> str:
        return self._texts[LANGUAGES.index(language)].format(**self._values)


def language_of(request: HTTPConnection) -> str:
    asked = request.query_params.get("language") or request.headers.get("accept-language", "")
    return "zh" if asked.lower().startswith("zh") else "en"
