"""The recipe's own shell texts are all the steps there are."""

from forgebuild.plan.builders.builder import Builder, Steps

BUILDER = Builder(lambda stage: Steps())
