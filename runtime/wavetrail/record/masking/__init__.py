"""Keep secrets out of everything that is recorded, logged or exported.

names        what a name says about the value under it
entropy      what a value's own characters say
assignments  the value that follows a name in text
text         where the secrets are inside a text
rules        the user's own rules, from `mask=`
index        the search for secrets that are already known
environment  the secrets in the process's environment
masker       one run's secrets and their numbered masks
"""

from wavetrail.record.masking.masker import MASK, Masker, Unnumbered, mask_numbers
from wavetrail.record.masking.names import NAMING_ITEMS, Secrecy

__all__ = ["MASK", "NAMING_ITEMS", "Masker", "Secrecy", "Unnumbered", "mask_numbers"]
