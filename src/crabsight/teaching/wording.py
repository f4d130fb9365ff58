"""What teaching says, in English and Chinese."""

PHRASES = {
    "title": ("A taught model", "示教模型"),
    "result": ("How good it is", "效果"),
    "class": ("Class", "类别"),
    "crabs": ("Crabs", "只数"),
    "pictures": ("Photos or videos", "照片或视频数"),
    "right": ("Right, %", "正确（%）"),
    "unsure": ("Unsure, %", "不确定（%）"),
    "wrong": ("Wrong, %", "错误（%）"),
    "animal": (
        "Each crab was judged by a model that had not seen its photo, video or sub-folder.",
        "每只蟹都由未见过其照片、视频或所在子文件夹的模型来判别。",
    ),
    "picture": (
        "Each crab was judged by a model that had not seen its photo or video.",
        "每只蟹都由未见过其照片或视频的模型来判别。",
    ),
    "crab": (
        "A class has only one picture, so single crabs were left out, and these figures may flatter. Add another.",
        "有的类别只有一张照片，只能逐只留出检验，结果可能偏高。请再补拍。",
    ),
    "more": (
        "More crabs would probably help: {half:g} % were right with half of them, and {all:g} % with all.",
        "增加样本可能有帮助：用一半样本时正确率为 {half:g}%，用全部时为 {all:g}%。",
    ),
    "enough": ("These crabs are enough.", "样本已经足够。"),
    "stuck": (
        "More crabs of the same kind would help little. Check the sorting, and that the photos show the difference.",
        "增加同类样本帮助不大。请检查分类是否正确，以及照片中能否看出差别。",
    ),
    "looks at": (
        "It goes by the flap's proportions ({proportions:g} %), its looks ({flap:g} %), the claws ({claws:g} %) and "
        "the body ({body:g} %).",
        "判别依据：脐的比例（{proportions:g}%）、脐的外观（{flap:g}%）、螯足（{claws:g}%）、蟹体（{body:g}%）。",
    ),
    "ground": (
        "The classes can be told from the background alone, so these figures may not hold on other photos. "
        "Photograph every class in the same place and light.",
        "仅凭背景就能区分各类别，因此换了照片后结果可能不成立。请在相同的位置和光线下拍摄各类别。",
    ),
    "suspects": ("Crabs that look mislabelled", "疑似分错的蟹"),
    "suspect": ("{name} looks like {other}.", "{name} 更像“{other}”。"),
    "without crabs": (
        "No underside was found in {count} of the pictures, such as {name}.",
        "有 {count} 张照片中未找到腹面朝向镜头的蟹，如 {name}。",
    ),
    "copies": ("{count} copies count once, such as {name}.", "有 {count} 个重复文件只计一次，如 {name}。"),
}
