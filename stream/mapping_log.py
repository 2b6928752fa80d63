"""MOVED"""

from needrate.events.decoding.mapping_check import MappingLog as MappingLog
