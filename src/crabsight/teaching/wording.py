"""What teaching says."""

from crabsight.core.i18n import tr, translate

_PHRASES = {
    "title": tr("A taught model"),
    "result": tr("How good it is"),
    "class": tr("Class"),
    "crabs": tr("Crabs"),
    "pictures": tr("Photos or videos"),
    "right": tr("Right, %"),
    "unsure": tr("Unsure, %"),
    "wrong": tr("Wrong, %"),
    "animal": tr("Each crab was judged by a model that had not seen its photo, video or sub-folder."),
    "picture": tr("Each crab was judged by a model that had not seen its photo or video."),
    "crab": tr(
        "A class has only one picture, so single crabs were left out, and these figures may flatter. Add another."
    ),
    "more": tr("More crabs would probably help: {half:g} % were right with half of them, and {all:g} % with all."),
    "enough": tr("These crabs are enough."),
    "stuck": tr(
        "More crabs of the same kind would help little. Check the sorting, and that the photos show the difference."
    ),
    "looks at": tr(
        "It goes by the flap's proportions ({proportions:g} %), its looks ({flap:g} %), the claws ({claws:g} %) and "
        "the body ({body:g} %)."
    ),
    "ground": tr(
        "The classes can be told from the background alone, so these figures may not hold on other photos. "
        "Photograph every class in the same place and light."
    ),
    "suspects": tr("Crabs that look mislabelled"),
    "suspect": tr("{name} looks like {other}."),
    "without crabs": tr("No underside was found in {count} of the pictures, such as {name}."),
    "copies": tr("{count} copies count once, such as {name}."),
}


def say(phrase: str, language: str, **values: object) -> str:
    return translate(tr(_PHRASES[phrase], **values), language)
