"""The networks of the sweep, by name. Each has a full form, and a small one for tests.

Needs PyTorch only to create one.
"""

import dataclasses

BATCH = 32
TORCHVISION = "torchvision/"


@dataclasses.dataclass(frozen=True)
class Workload:
    """A network that is no classifier. `network` is a function or class of `workload_networks`."""

    network: str
    shape: tuple[int, ...]
    small_shape: tuple[int, ...]
    dtype: str = "float16"


# Both lists have the slowest to compile first, and the sweep starts them in this order.
WORKLOADS = {
    "upscaler": Workload("Upscaler", (1, 3, 256, 256), (1, 3, 12, 12)),
    "image_decoder": Workload("image_decoder", (1, 4, 128, 128), (1, 4, 6, 6)),
    "image_decoder_bfloat16": Workload("image_decoder", (1, 4, 128, 128), (1, 4, 6, 6), "bfloat16"),
    "video_decoder": Workload("video_decoder", (1, 16, 2, 60, 104), (1, 16, 2, 3, 4)),
    "detector": Workload("Detector", (16, 3, 640, 640), (4, 3, 128, 128)),
    "unet3d": Workload("UNet3d", (1, 1, 96, 96, 96), (1, 1, 24, 24, 24)),
    "vocoder": Workload("vocoder", (1, 800, 80), (1, 12, 80)),
    "wav2vec2": Workload("speech_encoder", (8, 1, 160000), (2, 1, 4000)),
}
# One model from each family. A bare name is timm's.
CLASSIFIERS = (
    "hrnet_w18",
    "torchvision/densenet121",
    "tf_efficientnetv2_s",
    "coatnet_0_rw_224",
    "mobilevit_s",
    "res2net50_26w_4s",
    "efficientvit_b1",
    "ghostnet_100",
    "inception_v3",
    "fastvit_t8",
    "dm_nfnet_f0",
    "edgenext_small",
    "resnest50d",
    "torchvision/regnet_y_1_6gf",
    "convnextv2_tiny",
    "efficientnet_b0",
    "mobilenetv3_large_100",
    "xception41",
    "resnet50_gn",
    "seresnet50",
    "torchvision/shufflenet_v2_x1_0",
    "poolformer_s12",
    "torchvision/convnext_tiny",
    "cspdarknet53",
    "mobilenetv2_100",
    "resnext50_32x4d",
    "resnet50",
    "dla34",
    "ese_vovnet39b",
    "repvgg_a2",
    "torchvision/squeezenet1_1",
    "torchvision/vgg16",
)
SWEEP = (*WORKLOADS, *CLASSIFIERS)


def exists(name):
    import timm
    import torchvision

    if name.startswith(TORCHVISION):
        return name.removeprefix(TORCHVISION) in torchvision.models.list_models()
    return name in WORKLOADS or timm.is_model(name)


def dtype_of(name):
    return WORKLOADS[name].dtype if name in WORKLOADS else "float16"


def create(name, small=False, batch=BATCH):
    """A float32 network with seeded, calibrated weights, and the shape of its input.

    The small form of a classifier is the same network at batch 2.
    """
    import catalog
    import torch
    import weights

    torch.manual_seed(0)
    if workload := WORKLOADS.get(name):
        import workload_networks

        network = getattr(workload_networks, workload.network)(small)
        shape = workload.small_shape if small else workload.shape
        sample_shape = workload.small_shape
    else:
        network, size = _from_library(name)
        shape, sample_shape = (2 if small else batch, *size), (4, *size)
    weights.randomize(network.eval(), catalog.images(sample_shape, seed=100))
    return network, shape


def _from_library(name):
    if not name.startswith(TORCHVISION):
        import timm

        network = timm.create_model(name)
        return network, network.pretrained_cfg["input_size"]
    from torchvision import models

    name = name.removeprefix(TORCHVISION)
    preset = models.get_model_weights(name).DEFAULT.transforms.keywords
    if name in models.list_models(models):
        return models.get_model(name), (3, *[preset["crop_size"]] * 2)
    if name in models.list_models(models.video):
        return models.get_model(name), (3, 16, *preset["crop_size"])
    if name in models.list_models(models.segmentation):
        return models.get_model(name, weights_backbone=None), (3, *[preset["resize_size"]] * 2)
    raise ValueError(f"{name} is none of torchvision's image, video and segmentation models")
