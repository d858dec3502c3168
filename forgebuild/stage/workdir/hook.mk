# Every make of a build reads this first, through $MAKEFILES.
#
# A rule may write its target, close it, and append to it later. So each rule's commands carry the
# target's name where forgebuild can see it. make works out that name just before it runs the rule,
# which is also the moment to list the rule as begun.
forge_list_rule = $(if $(FORGE_RULE_LOG),$(file >>$(FORGE_RULE_LOG),$(abspath $@)))
export FORGE_MAKE_TARGET = $(abspath $@)$(forge_list_rule)

.DELETE_ON_ERROR:
