project: rcl
entity: null
mode: online  # offline is also what happens without a login
allowed:
  mode: [online, offline]
