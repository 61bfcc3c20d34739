"""The classes of the paper's targets, in the order of their labels."""


def _names(text: str) -> tuple[str, ...]:
    return tuple(text.split())


CIFAR10 = _names("airplane automobile bird cat deer dog frog horse ship truck")
CIFAR100 = _names("""
    apple aquarium_fish baby bear beaver bed bee beetle bicycle bottle bowl boy bridge bus butterfly
    camel can castle caterpillar cattle chair chimpanzee clock cloud cockroach couch crab crocodile
    cup dinosaur dolphin elephant flatfish forest fox girl hamster house kangaroo keyboard lamp
    lawn_mower leopard lion lizard lobster man maple_tree motorcycle mountain mouse mushroom
    oak_tree orange orchid otter palm_tree pear pickup_truck pine_tree plain plate poppy porcupine
    possum rabbit raccoon ray road rocket rose sea seal shark shrew skunk skyscraper snail snake
    spider squirrel streetcar sunflower sweet_pepper table tank telephone television tiger tractor
    train trout tulip turtle wardrobe whale willow_tree wolf woman worm
""")
IMGNET10 = {
    "imagenette": _names("""
        n01440764 n02102040 n02979186 n03000684 n03028079
        n03394916 n03417042 n03425413 n03445777 n03888257
    """),
    "imagewoof": _names("""
        n02086240 n02087394 n02088364 n02089973 n02093754
        n02096294 n02099601 n02105641 n02111889 n02115641
    """),
}
