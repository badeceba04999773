# The releases that `cargo xtask e2e upgrade` upgrades from, oldest first. After you add one, that command records what
# it stores in a folder here, named by the commit's first seven digits. Commit the folder, and never edit it.
- commit: a252b339b1995d4519be0628acd13bd534410945
  # Optional. Features that we have turned on since. With them, its build reuses our built dependencies.
  features: [tokio/test-util, getrandom/std, getrandom/sys_rng]
