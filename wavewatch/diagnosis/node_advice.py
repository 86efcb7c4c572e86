"""What to do about a fault of a GPU, a node, the network or the storage."""

from wavewatch.diagnosis.advice_words import Steps
from wavewatch.diagnosis.labels import OUT_OF_SERVICE
from wavewatch.model.causes import Cause

_VENDOR = "If it happens again, send this incident's report and the kernel log to the vendor."
_BLOCKED_DRAIN = "If a hung job keeps the node from draining, restart that job on other nodes."
_MOVE_THE_JOB = "If the job does not go on, restart it on other nodes from its last checkpoint."
_ACCEPT = "If the node is meant to run like this, resolve this incident."
_TEST = "If the errors go on, drain {node} and test the GPU."
_REBOOT = "If the driver does not recover, drain the node and reboot it."
_COOL = "If it stays slowed, drain the node and have it repaired."
_FABRIC = ("Check that Fabric Manager runs on {node}, and read its log.", _REBOOT)
_RESEAT = "When {node} is free, reseat {gpu} and its riser."
_OTHER_PORT = "If a new cable does not help, try another switch port, and then another adapter."

_BY_ACTION: dict[str, Steps] = {
    "reset-gpu": (
        "Drain {node}, and reset {gpu}.",
        "If the reset says that the GPU is in use, stop the node's agent and try again.",
        "If the reset fails, reboot the node.",
        _VENDOR,
    ),
    "reboot-node": ("Drain {node}, save its kernel log, and reboot it.", _BLOCKED_DRAIN, _VENDOR),
    "repair-node": (
        "Drain {node}, and have {gpu} repaired or replaced.",
        "If the vendor asks for evidence, send this incident's report.",
    ),
    "restart-job": ("Restart the jobs that use {gpu} on {node}.", _TEST),
}
# By verdict and action, since one verdict can call for several.
_BY_VERDICT: dict[tuple[str, str], Steps] = {
    ("lost", "repair-node"): (
        "Drain {node}, and check the seating and the power of {gpu}.",
        "If it was taken out on purpose, accept the new GPU count on this incident's page.",
    ),
    ("overheating", "repair-node"): ("Drain {node}, and check its fans, air flow or coolant.", _VENDOR),
    ("power-brake", "repair-node"): ("Drain {node}, and check its power supplies and their cables.", _VENDOR),
    ("firmware-failed", "repair-node"): ("Drain {node}, and flash the firmware of {gpu} again.", _VENDOR),
    ("drain-peers", "restart-job"): (
        "Stop the jobs that use the peers of {gpu} on {node}.",
        "If the driver still asks for recovery, reset the GPU.",
    ),
}
_TO_INVESTIGATE: dict[str, Steps] = {
    "restart-imex": ("Restart IMEX on {node} and the other nodes of its domain.", _REBOOT),
    "fabric-failed": _FABRIC,
    "fabric-waiting": _FABRIC,
    "fabric-degraded": ("Check the NVLink switches of {node}, and their links.", _VENDOR),
    "heat": ("Check the fans, air flow or coolant of {node}.", _COOL),
    "hardware-slowdown": ("Check the power and the cooling of {node}.", _COOL),
    "links-down": ("Check the NVLink bridge of {gpu} on {node}.", _ACCEPT),
    "link-errors": ("Watch whether the NVLink errors of {gpu} on {node} go on.", _TEST),
    "pcie-narrow": (_RESEAT, "If its slot is that narrow, resolve this incident."),
    "pcie-replays": (_RESEAT, _VENDOR),
    "retirement-failed": ("When {node} is free, test the memory of {gpu}.", _VENDOR),
    "past-limit": (
        "Open the charts of {gpu} on {node}, to see when the reading passed its limit.",
        "If such readings are normal there, change the rule's limit.",
    ),
    "suspected": (
        "Find which process uses {gpu} on {node}, with the vendor's tool.",
        "If one does, run the agent in the host's pid namespace, so that it sees that process.",
        "If none does, drain the node and reset the GPU.",
    ),
    "port-down": ("Check the cable and the switch port of the port that is down on {node}.", _OTHER_PORT),
    "port-was-up": (
        "Check whether that network port of {node} was unplugged on purpose.",
        "If it was, resolve this incident. If not, check its cable and its switch port.",
    ),
    "port-flapping": ("Reseat or replace the cable of the flapping port on {node}.", _OTHER_PORT),
    "port-errors": ("Clean, reseat or replace the cable of the port with errors on {node}.", _OTHER_PORT),
    "port-slow": ("Check the cable and the switch's settings for the slow port on {node}.", _ACCEPT),
    "port-retransmits": (
        "Check the error and discard counters of the switches on that port's path.",
        "If they are clean, check the cables at both ends.",
    ),
    "acs-on": ("When {node} is free, turn off ACS on its PCIe switches.", _ACCEPT),
    "iommu-on": ("When {node} is free, boot it with iommu=pt.", _ACCEPT),
}
_BY_KIND: dict[str, Steps] = {
    "gpu-hardware": ("Watch whether the driver reports {gpu} on {node} again.", _TEST),
    "gpu-throttled": ("Check the cooling and the power of {node}.", _COOL),
    "driver": ("Run wavewatch inspect on {node}, and read its kernel log.", _REBOOT),
    "network": ("Check the network ports of {node}, their cables and their switch ports.", _OTHER_PORT),
    "storage": (
        "Check the file server that {node} cannot reach.",
        "If other nodes reach that server, check the network between the two.",
    ),
    "node-down": (
        "Check that {node} has power and answers on the network.",
        "If it does, read its agent's log, and restart the agent.",
        "If it does not, drain it, and look at its console.",
    ),
    "node-name": (
        "Give one of the two machines called {node} another name, with its agent's --node.",
        "If you do not know the second machine, revoke the token that it used.",
    ),
}
_OF_MANY = {
    "node-down": "Check these nodes' power, their switch and the network route to this server.",
    "gpu-hardware": "Check the fabric, the power, the cooling and the driver before you drain any node.",
    "network": "Check the switches that these nodes share.",
    "storage": "Check the file server that these nodes share.",
    "kernel-hang": "Ask the jobs' owners whether they share a kernel or a library that has changed.",
    "pcie-settings": "Turn off ACS and set iommu=pt in these nodes' image or firmware settings.",
}
_SHARED = "Check what they share: the power, the network, the storage, or a recent change."
_TO_REPORT = {
    "node-down": "whether {node} is up",
    "network": "the network of {node}",
    "storage": "the file server that {node} cannot reach",
}


def of_a_node(cause: Cause, verdict: str, holds_a_job: bool) -> Steps:
    steps = (
        _BY_VERDICT.get((verdict, cause.action))
        or _BY_ACTION.get(cause.action)
        or (None if holds_a_job else _TO_INVESTIGATE.get(verdict))  # a job's verdicts mean other things
        or _BY_KIND.get(cause.kind, _BY_KIND["driver"])
    )
    if not holds_a_job or _BLOCKED_DRAIN in steps or cause.action == "restart-job":
        return steps
    return (
        (steps[0], _BLOCKED_DRAIN, *steps[1:]) if cause.action in OUT_OF_SERVICE else (*steps, _MOVE_THE_JOB)
    )


def for_an_owner(cause: Cause) -> Steps:
    if cause.action in OUT_OF_SERVICE:
        return (
            "Restart your job on other nodes: {node} has a fault.",
            "If it is placed there again, exclude that node, and send this incident to an operator.",
        )
    if cause.action == "restart-job":
        return (
            "Restart your job from its last checkpoint.",
            "If it faults again, send this incident to an operator.",
        )
    return (f"Ask an operator to check {_TO_REPORT.get(cause.kind, '{node}')}.", _MOVE_THE_JOB)


def of_a_group(cause: Cause, verdict: str) -> Steps:
    if verdict == "actions-stopped":
        return (_SHARED, "If that is fixed, have an admin start the actions again, on the Actions page.")
    return (
        _OF_MANY.get(cause.kind, _SHARED),
        "If nothing shared is at fault, take its incidents one by one.",
    )
