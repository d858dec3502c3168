"""The schedulers, by the name that a profile or --scheduler uses."""

from forgebuild.engine.batch import pjm, slurm
from forgebuild.engine.batch.scheduler import Scheduler
from forgebuild.spec.fields import SchedulerName

SCHEDULERS: dict[SchedulerName, Scheduler] = {"slurm": slurm, "pjm": pjm}
