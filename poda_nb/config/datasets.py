from poda_nb.data.catalogue import DATASETS as DATASETS
from poda_nb.data.catalogue import name_or_folder as name_or_folder
