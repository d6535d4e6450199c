project: ${oc.env:WANDB_PROJECT,rcl}
entity: ${oc.env:WANDB_ENTITY,null}
group: ${oc.env:WANDB_RUN_GROUP,null}  # null, in a sweep: its experiment's name, else its job list's
mode: online  # offline is also what happens without a login
allowed:
  mode: [online, offline]
