"""From a suspect to a finding: who is to blame, why, and whether it is known."""
