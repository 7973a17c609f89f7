"""A darknet cfg with YOLOv5s's layers. Darknet has no SiLU, so it gets the cheaper leaky ReLU."""

ANCHORS = "10,13,16,30,33,23,30,61,62,45,59,119,116,90,156,198,373,326"


class Network:
    """Each method appends to the last layer, and returns the index of the new last one."""

    def __init__(self) -> None:
        self.layers: list[str] = []

    def add(self, kind: str, **keys: object) -> int:
        self.layers.append("\n".join([f"[{kind}]", *(f"{key}={value}" for key, value in keys.items())]))
        return len(self.layers) - 1

    def unit(self, filters: int, size: int = 1, stride: int = 1) -> int:
        shape = {"filters": filters, "size": size, "stride": stride, "padding": (size - 1) // 2}
        return self.add("convolutional", batch_normalize=1, activation="leaky", **shape)

    def route(self, *layers: int) -> int:
        return self.add("route", layers=",".join(map(str, layers)))

    def stage(self, filters: int, depth: int = 1, shortcut: bool = False) -> int:
        source, deep = len(self.layers) - 1, self.unit(filters // 2)
        for _ in range(depth):
            self.unit(filters // 2)
            deep = self.unit(filters // 2, 3)
            if shortcut:
                deep = self.add("shortcut", **{"from": -3})
        self.route(source)
        self.route(deep, self.unit(filters // 2))
        return self.unit(filters)


def yolov5s_cfg(size: int, classes: int) -> str:
    net = Network()
    net.unit(32, 6, 2)
    backbone = {}
    for filters, depth in ((64, 1), (128, 2), (256, 3), (512, 1)):
        net.unit(filters, 3, 2)
        backbone[filters] = net.stage(filters, depth, shortcut=True)
    net.route(net.unit(256), *(net.add("maxpool", size=5, stride=1) for _ in range(3)))
    net.unit(512)
    lateral, outputs = {}, []
    for filters in (256, 128):
        lateral[filters] = net.unit(filters)
        net.route(net.add("upsample", stride=2), backbone[filters])
        outputs = [net.stage(filters)]
    for filters in (128, 256):
        net.route(net.unit(filters, 3, 2), lateral[filters])
        outputs.append(net.stage(2 * filters))
    for level, output in enumerate(outputs):
        net.route(output)
        net.add("convolutional", filters=3 * (5 + classes), size=1, activation="linear")
        mask = ",".join(str(3 * level + anchor) for anchor in range(3))
        net.add("yolo", mask=mask, anchors=ANCHORS, num=9, classes=classes)
    return "\n\n".join([f"[net]\nbatch=1\nwidth={size}\nheight={size}\nchannels=3", *net.layers]) + "\n"
