project: rcl
entity: null
group: null  # in a sweep: its experiment's name, else its job list's
mode: online  # offline is also what happens without a login
allowed:
  mode: [online, offline]
