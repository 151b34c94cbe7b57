"""The numbers of Linux's system calls, on x86-64 and on ARM64. `None` marks one that ARM64 lacks."""

import os
import sys

# fmt: off
# Landlock guards what is in a file, but not its owner or attributes. The last three are old forms of
# utimensat.
OWNERS_AND_ATTRIBUTES = {
    "chown": (92, None), "fchown": (93, 55), "lchown": (94, None), "fchownat": (260, 54),
    "setxattr": (188, 5), "lsetxattr": (189, 6), "fsetxattr": (190, 7), "removexattr": (197, 14),
    "lremovexattr": (198, 15), "fremovexattr": (199, 16), "utime": (132, None), "utimes": (235, None),
    "futimesat": (261, None),
}
# Calls that reach other processes or shared parts of the kernel, and that need no capability.
HOST = {
    "ptrace": (101, 117), "process_vm_readv": (310, 270), "process_vm_writev": (311, 271),
    "migrate_pages": (256, 238), "move_pages": (279, 239), "setpriority": (141, 140),
    "ioprio_set": (251, 30), "sched_setaffinity": (203, 122), "sched_setattr": (314, 274),
    "sched_setparam": (142, 118), "sched_setscheduler": (144, 119), "unshare": (272, 97),
    "setns": (308, 268), "bpf": (321, 280), "perf_event_open": (298, 241), "userfaultfd": (323, 282),
    "fanotify_init": (300, 262), "syslog": (103, 116), "personality": (135, 92), "quotactl": (179, 60),
    "keyctl": (250, 219), "add_key": (248, 217), "request_key": (249, 218), "shmget": (29, 194),
    "shmat": (30, 196), "shmctl": (31, 195), "msgget": (68, 186), "msgsnd": (69, 189), "msgrcv": (70, 188),
    "msgctl": (71, 187), "semget": (64, 190), "semop": (65, 193), "semtimedop": (220, 192),
    "semctl": (66, 191), "mq_open": (240, 180), "mq_unlink": (241, 181),
}
SIGNALS = {
    "kill": (62, 129), "tkill": (200, 130), "tgkill": (234, 131), "rt_sigqueueinfo": (129, 138),
    "rt_tgsigqueueinfo": (297, 240),
}
_OTHERS = {
    "open": (2, None), "openat": (257, 56), "truncate": (76, 45), "ioctl": (16, 29), "fcntl": (72, 25),
    "socket": (41, 198), "socketpair": (53, 199), "connect": (42, 203), "sendto": (44, 206),
    "sendmsg": (46, 211), "sendmmsg": (307, 269), "clone": (56, 220), "fork": (57, None),
    "vfork": (58, None), "rt_sigaction": (13, 134), "prlimit64": (302, 261), "chmod": (90, None),
    "fchmod": (91, 52), "fchmodat": (268, 53), "utimensat": (280, 88), "memfd_create": (319, 279),
    "seccomp": (317, 277),
}
# fmt: on
TABLE = {**OWNERS_AND_ATTRIBUTES, **HOST, **SIGNALS, **_OTHERS}

# From here on, all processors use the same numbers.
FIRST_SHARED = PIDFD_SEND_SIGNAL = 424
PIDFD_OPEN, PIDFD_GETFD = 434, 438
# pidfd_open, close_range, faccessat2, epoll_pwait2, Landlock's, futexes, map_shadow_stack and mseal.
HARMLESS_SHARED = (434, 436, 439, 441, 444, 445, 446, 449, 453, 454, 455, 456, 462)

ARCHITECTURES = {"x86_64": 0xC000003E, "aarch64": 0xC00000B7}


def native() -> tuple[int, dict[str, int]]:
    """This processor's code in a seccomp filter, and its calls' numbers."""
    if (machine := os.uname().machine) not in ARCHITECTURES or sys.maxsize < 1 << 32:
        raise OSError(f"on Linux it needs a 64-bit Python on x86-64 or ARM64, and this is {machine}")
    column = list(ARCHITECTURES).index(machine)
    numbers = {name: number for name, row in TABLE.items() if (number := row[column]) is not None}
    return ARCHITECTURES[machine], numbers
