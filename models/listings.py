"""MOVED"""

from needrate.recommend.listings import TITLE as TITLE
from needrate.recommend.listings import Listing as Listing
from needrate.recommend.listings import ListingReader as ListingReader
from needrate.recommend.listings import cell_of as cell_of
from needrate.recommend.listings import names_titles as names_titles
