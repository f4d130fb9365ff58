"""What each study trains, and what its paper reported."""

from dataclasses import dataclass, field, replace
from itertools import product


@dataclass(frozen=True)
class Arm:
    """One way of making a model. Studies that name the same arm share its runs."""

    model: str
    switches: tuple[tuple[str, str], ...] = ()
    backbone: str | None = None
    method: str | None = None  # of pruning; without a ratio, the arm is that method's sparse training
    ratio: float | None = None
    uniform: bool = False
    longer: bool = False  # trained on for as long as a pruning takes
    leaky: bool = False  # augmented before it was split

    @property
    def name(self) -> str:
        flags = [name for name in ("uniform", "longer", "leaky") if getattr(self, name)]
        words = [self.model, self.backbone, *map("-".join, self.switches), self.method, self.ratio, *flags]
        return "_".join(str(word) for word in words if word)

    @property
    def dense(self) -> Arm:
        return Arm(self.model, self.switches, self.backbone)

    def having(self, **switches: str) -> Arm:
        return replace(self, switches=tuple(sorted((dict(self.switches) | switches).items())))


@dataclass(frozen=True)
class Row:
    label: str
    arm: Arm | None  # None for a model that only the paper has, unless the user brings it
    paper: dict[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class Study:
    title: str
    columns: tuple[str, ...]
    rows: list[Row]
    headline: Arm  # the paper's own model
    choice: str | None = None  # "best" or "smallest": what validation picks among the rows
    takes_external: bool = False


_SPSD_COLUMNS = ("P", "R", "F1", "AP50", "AP", "Parameters", "GFLOPs", "MB", "CPU FPS")
_RTNET_COLUMNS = ("AP", "AP50", "AP75", "F1", "Parameters", "GFLOPs")
_TINY, _SPSD, _EDGE = Arm("yolov7-tiny"), Arm("spsd"), Arm("edge")
_PRUNED = replace(_SPSD, method="depgraph", ratio=2.7, uniform=True)


def _spsd_paper(*figures: float) -> dict[str, float]:
    names = ("P", "R", "AP50", "F1", "Parameters", "GFLOPs", "MB", "CPU FPS")
    return dict(zip(names, figures, strict=False))


def _pruned_paper(*figures: float) -> dict[str, float]:
    return dict(zip(("AP50", "Parameters", "GFLOPs", "MB"), figures, strict=True))


def _rtnet_paper(*figures: float) -> dict[str, float]:
    return dict(zip(("AP", "AP50", "AP75", "F1"), figures, strict=False))


def _spsd_studies() -> dict[str, Study]:
    dense = Row("SPSD, dense", _SPSD, _spsd_paper(99.2, 99.5, 99.5, 99.4, 4_499_852, 9.1, 8.9))
    control = Row("SPSD, dense, trained as long", replace(_SPSD, longer=True))
    tiny = Row("YOLOv7-tiny", _TINY, _spsd_paper(99.5, 99.3, 99.5, 99.4, 6_007_596, 13.0, 11.7, 4.7))
    pruned = Row("SPSD, pruned 2.7x", _PRUNED, _spsd_paper(99.6, 99.5, 99.6, 99.5, 1_708_306, 3.3, 3.6, 7.1))
    ablation = [
        tiny,
        Row("With Slim-neck", _TINY.having(slim_neck="on"), _spsd_paper(98.5, 98.5, 99.5, 98.5, 5_794_572, 12.2, 11.4)),
        Row("And PConv", _SPSD.having(simam="off"), _spsd_paper(99.2, 98.3, 99.4, 98.8, 4_499_852, 9.1, 8.9)),
        replace(dense, label="And SimAM: SPSD"),
        pruned,
    ]
    by_ratio = {
        1.5: _pruned_paper(99.6, 3_022_111, 6.0, 6.1),
        2.0: _pruned_paper(99.6, 2_268_534, 4.4, 4.6),
        2.2: _pruned_paper(99.6, 2_085_540, 4.1, 4.6),
        2.5: _pruned_paper(99.6, 1_838_419, 3.5, 4.6),
        2.7: _pruned_paper(99.6, 1_708_306, 3.3, 3.6),
        2.8: _pruned_paper(99.5, 1_633_143, 3.1, 3.4),
        3.0: _pruned_paper(99.5, 1_573_437, 3.0, 3.3),
    }
    by_method = {  # the paper's are at unequal ratios
        "DepGraph": by_ratio[2.7],
        "L1": _pruned_paper(99.5, 1_708_306, 3.3, 3.6),
        "LAMP": _pruned_paper(99.5, 2_177_747, 4.2, 4.5),
        "Slim": _pruned_paper(99.4, 2_268_205, 4.4, 4.6),
        "Taylor": _pruned_paper(99.5, 1_838_419, 3.5, 4.6),
    }
    ratios = [Row(f"{ratio:g}x", replace(_PRUNED, ratio=ratio), paper) for ratio, paper in by_ratio.items()]
    methods = [Row(name, replace(_SPSD, method=name.lower(), ratio=2.7), paper) for name, paper in by_method.items()]
    comparison = [
        Row("YOLOR-CSP", None, _spsd_paper(99.8, 99.5, 99.6, 99.6, 52_465_484, 118.9, 100.6, 1.7)),
        Row("YOLOv7", None, _spsd_paper(99.0, 99.7, 99.6, 99.3, 36_481_772, 103.2, 70.0, 1.8)),
        Row("YOLOv5s", None, _spsd_paper(99.3, 99.2, 99.4, 99.2, 7_012_822, 15.8, 13.7, 5.6)),
        Row("YOLOv5n", None, _spsd_paper(99.1, 98.7, 99.3, 98.9, 1_760_518, 4.1, 3.7, 8.4)),
        Row("YOLOv5-Lite", None, _spsd_paper(97.5, 96.7, 97.3, 97.1, 1_540_854, 3.7, 3.3, 5.9)),
        Row("YOLOv8n", None, _spsd_paper(99.5, 99.2, 99.4, 99.3, 3_005_843, 8.1, 6.0, 6.6)),
        *(tiny, dense, pruned, Row("edge", _EDGE)),
    ]
    return {
        "ablation": Study("From YOLOv7-tiny to SPSD", _SPSD_COLUMNS, ablation, _SPSD),
        "ratios": Study(
            "Pruning ratios, by DepGraph with one share for all layers",
            _SPSD_COLUMNS,
            [dense, control, *ratios],
            _SPSD,
            "smallest",
        ),
        "methods": Study(
            "Pruning methods at 2.7x, ranking channels across layers", _SPSD_COLUMNS, methods, _SPSD, "best"
        ),
        "spsd-comparison": Study("SPSD and other detectors", _SPSD_COLUMNS, comparison, _SPSD, takes_external=True),
    }


def _rtnet_studies(rtnet: Arm) -> dict[str, Study]:
    on_fpn = rtnet.having(neck="fpn", p="1")
    plain = on_fpn.having(cbam="off", deformable="none")
    backbones = [
        Row("ResNet-50: TOOD", replace(plain, backbone="resnet50.a1_in1k"), _rtnet_paper(78.43, 83.45, 80.22)),
        Row("ResNeXt-50", plain),
        Row("With CBAM", on_fpn.having(deformable="none"), _rtnet_paper(79.98, 85.56, 82.79)),
        Row("And deformable convolution", on_fpn, _rtnet_paper(81.11, 86.86, 84.34)),
    ]
    necks = [Row(name, on_fpn.having(neck=name.lower())) for name in ("FPN", "PAFPN", "BiFPN")]
    necks.append(Row("ASFF", rtnet.having(p="1")))
    own = _rtnet_paper(88.78, 96.14, 92.56, 97.89)
    alignment = []
    for p, q in product(("0.4", "1"), ("4", "6", "8")):
        arm = rtnet.having(**{name: value for name, value in (("p", p), ("q", q)) if value not in {"0.4", "6"}})
        alignment.append(Row(f"p = {p}, q = {q}", arm, own if arm == rtnet else {}))
    comparison = [
        Row("Faster R-CNN", Arm("faster-rcnn"), _rtnet_paper(84.88, 89.29, 91.45, 94.79)),
        Row("SSD", Arm("ssd"), _rtnet_paper(78.19, 85.59, 83.64, 92.45)),
        Row("Cascade R-CNN", None, _rtnet_paper(82.36, 90.71, 85.67, 95.24)),
        Row("YOLOv7", None, _rtnet_paper(84.61, 91.19, 87.97, 96.12)),
        *(Row("YOLOv7-tiny", _TINY), Row("R-TNET", rtnet, own), Row("edge", _EDGE)),
    ]
    return {
        "backbones": Study("Backbones, on FPN with p = 1", _RTNET_COLUMNS, backbones, rtnet, "best"),
        "necks": Study("Necks, with p = 1", _RTNET_COLUMNS, necks, rtnet, "best"),
        "alignment": Study("The alignment exponents", _RTNET_COLUMNS, alignment, rtnet, "best"),
        "rtnet-comparison": Study("R-TNET and other detectors", _RTNET_COLUMNS, comparison, rtnet, takes_external=True),
    }


def catalogue(*, small: bool) -> dict[str, Study]:
    return _spsd_studies() | _rtnet_studies(Arm("rtnet-small" if small else "rtnet"))
