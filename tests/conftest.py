from ops_support import size_class  # noqa: F401
from toy_course import generated_toy, toy  # noqa: F401
