"""The classes that a saved file can hold."""

from pca_accessor.fitting.batch import Batch
from pca_accessor.fitting.common import CommonFit
from pca_accessor.fitting.impute import Imputer
from pca_accessor.fitting.model import Model
from pca_accessor.fitting.options import Options
from pca_accessor.fitting.rolling import RollingFit
from pca_accessor.fitting.source import Source
from pca_accessor.fitting.spectra import Spectra
from pca_accessor.fitting.table import TableFit
from pca_accessor.fitting.windowing import Decay, Windows
from pca_accessor.labels.fields import Field
from pca_accessor.labels.frame import FrameLayout
from pca_accessor.labels.grid import GridLayout
from pca_accessor.labels.inputs import Groups

#: The tags of a saved file. With these classes' field names, they are its format.
#: Each class of result adds its own.
RECORDS: dict[str, type] = {
    "batch": Batch,
    "common_fit": CommonFit,
    "decay": Decay,
    "field": Field,
    "frame_layout": FrameLayout,
    "grid_layout": GridLayout,
    "groups": Groups,
    "imputer": Imputer,
    "model": Model,
    "options": Options,
    "rolling_fit": RollingFit,
    "source": Source,
    "spectra": Spectra,
    "table_fit": TableFit,
    "windows": Windows,
}
