"""MOVED"""

from needrate.recommend.listings import id_of as id_of
