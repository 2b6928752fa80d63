"""All that uses private parts of Faust, mode or aiokafka, whose versions are pinned for it.

Each use says why no public interface will do, and has a contract test in the tests' folder of the
same name. Those tests must pass before a pin moves.
"""
