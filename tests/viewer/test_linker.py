import pytest

from wavetrail.viewer.linker import link


def modules(folder, **sources):
    for name, source in sources.items():
        (folder / f"{name}.js").write_text(source)
    return folder / "main.js"


def test_a_module_that_two_others_import_is_included_once_and_first(tmp_path):
    main = 'import { a } from "./a.js";\nimport {\n  b,\n} from "./b.js";\nexport default a + b;'
    a = 'import { b } from "./b.js";\nexport const a = b;'
    script = link(modules(tmp_path, main=main, a=a, b="export const b = 42;"))
    assert (script.count("const b = 42"), script.count("import"), script.count("export")) == (1, 0, 1)
    assert script.index("const b = 42") < script.index("const a = b") < script.index("export default")


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ('import { main } from "./main.js";', "import cycle"),
        ('import * as all from "./b.js";', "Only named imports"),
        ('import { b as c } from "./b.js";', "Only named imports"),
        ("export let a = 1;", "Only named imports"),
    ],
)
def test_what_cannot_be_linked_is_refused(tmp_path, source, message):
    with pytest.raises(ValueError, match=message):
        link(modules(tmp_path, main='import { a } from "./a.js";', a=source))
