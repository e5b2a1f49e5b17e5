"""The real command on a real V4L2 driver: Linux's `vivid`, in QEMU, with no network.

It needs Debian's qemu-system-x86, busybox-static, kmod and cpio. The kernel is downloaded with
apt-get and unpacked, not installed.
"""

import json
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from helpers import parse_records

pytestmark = pytest.mark.vm

KERNEL = Path(sys.prefix) / "vm-kernel"
MODULES = ("virtio_pci", "9pnet_virtio", "9p", "vivid")
# A webcam with its metadata node, then a webcam with the multi-planar interface
VIVID = "n_devs=2 node_types=0x20001,0x1 num_inputs=1,1 input_types=0,0 multiplanar=1,2"
INIT = """#!/busybox sh
for module in {modules}; do /busybox insmod /$module; done
/busybox insmod /vivid.ko {vivid}
/busybox mount -t 9p -o trans=virtio,ro,cache=loose,msize=512000 host /host
/busybox mount -t devtmpfs dev /host/dev
/busybox mount -t proc proc /host/proc
/busybox mount -t sysfs sys /host/sys
/busybox mount -t tmpfs tmp /host/run
HOME=/run PATH=/usr/bin:/bin /busybox chroot /host {python} {script}
/busybox poweroff -f
"""


def run_program(*words, **more):
    return subprocess.run(words, check=True, capture_output=True, text=True, **more).stdout


def unpack_kernel():
    if not list(KERNEL.glob("lib/modules/*/modules.dep")):
        KERNEL.mkdir(exist_ok=True)
        package = re.search(
            r"Depends: (\S+)", run_program("apt-cache", "depends", "linux-image-amd64")
        )[1]
        run_program("apt-get", "download", package, cwd=KERNEL)
        run_program("dpkg", "-x", next(KERNEL.glob("*.deb")), KERNEL)
        run_program("/sbin/depmod", "-b", KERNEL, package.removeprefix("linux-image-"))
    return next(KERNEL.glob("boot/vmlinuz-*"))


@pytest.fixture(scope="module")
def guest(tmp_path_factory):
    kernel, root = unpack_kernel(), tmp_path_factory.mktemp("initramfs")
    version = kernel.name.removeprefix("vmlinuz-")
    needed = run_program(
        "/sbin/modprobe", "-d", KERNEL, "-S", version, "--show-depends", "-a", *MODULES
    )
    modules = list(dict.fromkeys(map(Path, re.findall(r"insmod (\S+)", needed))))
    for file in (*modules, shutil.which("busybox")):
        shutil.copy(file, root)
    (root / "host").mkdir()
    (root / "init").write_text(
        INIT.format(
            modules=" ".join(module.name for module in modules if module.name != "vivid.ko"),
            vivid=VIVID,
            python=shlex.quote(sys.executable),
            script=shlex.quote(str(Path(__file__).parent / "vm" / "guest.py")),
        )
    )
    (root / "init").chmod(0o755)
    names = "\n".join(path.name for path in root.iterdir())
    run_program("cpio", "-o", "-H", "newc", "-O", root / "initrd", input=names, cwd=root)
    console = run_program(
        "qemu-system-x86_64", "-cpu", "max", "-smp", "2", "-m", "2G", "-nic", "none", "-nographic",
        "-no-reboot", "-kernel", kernel, "-initrd", root / "initrd",
        "-append", "console=ttyS0 quiet panic=-1",
        "-virtfs", "local,path=/,mount_tag=host,security_model=none,readonly=on,multidevs=remap",
        stdin=subprocess.DEVNULL, timeout=1500,
    )  # fmt: skip
    reports = dict(json.loads(line[2:]) for line in console.splitlines() if line.startswith("@@"))
    assert "disconnect" in reports, console[-4000:]
    return reports


def assert_colour_bars(bars):
    """They are white, yellow, cyan, green, magenta, red, blue and black, in BGR."""
    bits = ["".join(map(str, bar)) for bar in (np.array(bars) > 100).astype(int)]
    assert bits == ["111", "011", "110", "010", "101", "001", "100", "000"]


@pytest.mark.parametrize("interface", ["single-planar", "multi-planar"])
def test_stride_timestamp_and_error_flag_come_from_the_driver(guest, interface):
    stride, bars, age, damaged_count = guest[interface]
    assert (stride, damaged_count) == (704, 1) and age > 0.2
    assert_colour_bars(bars)


@pytest.mark.parametrize("code", ["YUYV", "UYVY", "NV12", "GREY"])
def test_each_format_is_granted_and_arrives_raw(guest, code):
    status, output, messages, pixel_format, bars = guest[code]
    assert status == 0, messages
    assert f"{code}:640x360@" in messages and "requested" not in messages
    assert len({line["frame"] for line in parse_records(output)}) >= 2
    assert pixel_format == code.replace("UYVY", "BGR")
    if code == "GREY":
        assert (np.diff(np.array(bars)[:, 0]) < 0).all()
    else:
        assert_colour_bars(bars)


@pytest.mark.parametrize(
    ("case", "cause"),
    [
        ("missing", "does not exist"),
        ("metadata", "metadata"),
        ("busy", "busy"),
        ("forbidden", "usermod"),
    ],
)
def test_unusable_devices_are_explained(guest, case, cause):
    assert cause in guest[case]
    assert case == "forbidden" or "Cameras present: /dev/video0 (vivid)" in guest[case]


def test_doctor_lists_the_modes(guest):
    assert "/dev/video0 (vivid)" in guest["doctor"] and "YUYV:640x360 @" in guest["doctor"]


def test_tracking_resumes_after_a_disconnect(guest):
    status, _, stalled, messages = guest["disconnect"]
    assert status == 0, messages
    assert stalled["tracked"] is False
    assert "The camera has stopped" in messages and "The camera is back" in messages
